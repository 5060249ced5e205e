"""Reading JSON and YAML as people save them."""

import codecs
import json
from pathlib import Path
from typing import Any

import yaml
from django.conf import settings

from core import exactjson
from core.errors import Invalid

MAX_YAML_VALUES = 200_000
KEYWORDS = {"true": "true", "false": "false", "null": "null", "~": "null", "": "null"}


def decode(data: bytes) -> str:
    """UTF-8, -16 or -32, with or without a byte order mark."""
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        name = codecs.lookup(encoding).name.upper().removesuffix("-SIG")
        raise Invalid(f"Line {line} is not valid {name}. Save it as UTF-8.", code="bad_encoding") from None


def read_text(path: Path) -> str:
    try:
        return decode(path.read_bytes())
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}.") from None


def read(path: Path) -> Any:
    return parse_file(path, read_text(path))


def parse_file(path: Path, text: str) -> Any:
    return exactjson.parse(text) if path.suffix.lower() == ".json" else parse(text)


def parse(text: str) -> Any:
    """JSON or YAML. YAML gets JSON's types and no others: `no`, `007` and `2026-01-01` are text."""
    try:
        return exactjson.parse(text)
    except Invalid as error:
        if error.code != "malformed_json":
            raise
    try:
        root = _Composer(text).get_single_node()
        return exactjson.parse(_YamlToJson().convert(root)) if root else None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f" (line {mark.line + 1}, column {mark.column + 1})" if mark else ""
        said = ", ".join(filter(None, [error.context, error.problem]))
        advice = exactjson.syntax_hint(text, mark.index) if mark else ""
        raise Invalid(f"Not valid YAML: {said}{place}.{advice}", code="malformed_yaml") from None
    except (
        yaml.YAMLError,
        ValueError,
        OverflowError,
    ) as error:  # The last two: an escape such as \U99999999.
        raise Invalid(f"Not valid YAML: {error}", code="malformed_yaml") from None
    except RecursionError:
        raise exactjson.too_deep(()) from None


def to_yaml(value: Any) -> str:
    """YAML that `parse` reads back as the same value."""
    return yaml.dump(
        value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=200
    )


class _Composer(yaml.composer.Composer, yaml.resolver.BaseResolver):
    """Stops at the limit on values, and not after reading them all."""

    def __init__(self, text: str) -> None:
        yaml.composer.Composer.__init__(self)
        yaml.resolver.BaseResolver.__init__(self)
        # libyaml is ten times as quick, and the Python parser has the clearer messages.
        is_long = len(text) > exactjson.LARGE and yaml.__with_libyaml__
        parser: Any = yaml.CBaseLoader(text) if is_long else yaml.BaseLoader(text)
        self.check_event, self.peek_event, self.get_event = (
            parser.check_event,
            parser.peek_event,
            parser.get_event,
        )
        self.values = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.values += 1
        _check_count(self.values)
        return super().compose_node(parent, index)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_data(self, data: Any) -> yaml.Node:
        if exactjson.is_number(data):
            # Tagged as whatever its spelling resolves to, so that it is written bare.
            return yaml.ScalarNode(self.resolve(yaml.ScalarNode, str(data), (True, False)), str(data))
        if isinstance(data, str) and (
            not data.isprintable() or exactjson.NUMBER.fullmatch(data) or data.lower() in KEYWORDS
        ):
            return self.represent_scalar("tag:yaml.org,2002:str", data, style='"')
        return super().represent_data(data)


class _YamlToJson:
    """Converts YAML to JSON text, so that both formats get the same checks."""

    def __init__(self) -> None:
        self.values = self.characters = 0

    def convert(self, node: yaml.Node) -> str:
        self._count(node)
        if isinstance(node, yaml.SequenceNode):
            return f"[{','.join(map(self.convert, node.value))}]"
        if isinstance(node, yaml.MappingNode):
            return "{" + ",".join(f"{json.dumps(k)}:{self.convert(v)}" for k, v in self._members(node)) + "}"
        assert isinstance(node, yaml.ScalarNode)
        if not node.style and node.value.lower() in KEYWORDS:
            return KEYWORDS[node.value.lower()]
        if not node.style and exactjson.NUMBER.fullmatch(node.value):
            return node.value
        return json.dumps(node.value)

    def _members(self, node: yaml.Node) -> list[tuple[str, yaml.Node]]:
        if not isinstance(node, yaml.MappingNode):
            raise _malformed(node, "<< can only merge a mapping")
        own: list[tuple[str, yaml.Node]] = []
        merged: dict[str, yaml.Node] = {}
        for key, value in node.value:
            self._count(key)
            if not isinstance(key, yaml.ScalarNode):
                raise _malformed(key, 'a key must be text; a "{{placeholder}}" needs quotes around it')
            if key.value == "<<" and not key.style:
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    merged = dict(self._members(source)) | merged
            else:
                own.append((key.value, value))
        overridden = dict(own)
        return [member for member in merged.items() if member[0] not in overridden] + own

    def _count(self, node: yaml.Node) -> None:
        # Aliases of aliases let a small file stand for billions of values.
        self.values += 1
        self.characters += len(node.value) if isinstance(node, yaml.ScalarNode) else 0
        if self.characters > (limit := settings.SECONDKEY_MAX_BODY_BYTES):
            raise Invalid(
                f"The YAML expands to more than {limit:,} bytes (SECONDKEY_MAX_BODY_BYTES).",
                code="malformed_yaml",
            )
        _check_count(self.values)


def _check_count(values: int) -> None:
    if values > MAX_YAML_VALUES:
        raise Invalid(f"The YAML expands to more than {MAX_YAML_VALUES:,} values.", code="malformed_yaml")


def _malformed(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
