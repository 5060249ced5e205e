"""Which fields a tool's calls have, going by its schema and by recent calls."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from django.db.models import QuerySet
from django.db.models.functions import Coalesce, Length

from core import exactjson
from core.errors import Path
from reviews.models import Review
from reviews.models.traits import kinds_where

RECENT_CALLS = 20_000
SAMPLES_A_TOOL = 50
MAX_SAMPLES = 2000
COLUMNS = {"args": "arguments", "context": "context", "facts": "facts"}


@dataclass
class Recent:
    """The names in recent calls, and a few calls to each tool."""

    samples: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    agents: set[str] = field(default_factory=set)


def recent_calls() -> Recent:
    calls = Review.objects.filter(kind__in=kinds_where(lambda kind: kind.is_call or kind.is_from_agent))
    latest = calls.order_by("-created_at").values_list("pk", "tool", "agent_name", "purged_at")
    recent, by_tool = Recent(), defaultdict(list)
    for pk, tool, agent, purged_at in latest[:RECENT_CALLS]:
        recent.agents.add(agent)
        recent.samples.setdefault(tool, [])
        if not purged_at:
            by_tool[tool].append(pk)
    share = max(1, min(SAMPLES_A_TOOL, MAX_SAMPLES // max(len(by_tool), 1)))
    # Spread over the period, so that one busy hour does not hide a field that other calls have.
    chosen = [pk for pks in by_tool.values() for pk in pks[:: -(-len(pks) // share)]][:MAX_SAMPLES]
    for tool, *values in _small(Review.objects.filter(pk__in=chosen)).values_list("tool", *COLUMNS.values()):
        recent.samples[tool].append(dict(zip(COLUMNS, values, strict=True)))
    return recent


def _small(calls: QuerySet[Review]) -> QuerySet[Review]:
    for column in COLUMNS.values():
        size = {f"{column}_size": Coalesce(Length(column), 0)}
        calls = calls.alias(**size).filter(**{f"{column}_size__lt": exactjson.LARGE // 10})
    return calls


class Gap(NamedTuple):
    """Where a path leaves what is known, and the fields that are there instead."""

    depth: int
    choices: set[str]


class Shape(NamedTuple):
    """What is known of one value: schemas that it fits, and examples of it."""

    schemas: list[Any]
    examples: list[Any]
    root: Any = None  # The whole schema, which a $ref points into.

    def gap(self, path: Path) -> Gap | None:
        """Return None if the path is there, or if too little is known to say that it is not."""
        shape = self
        for depth, part in enumerate(path):
            if isinstance(part, str) and part not in (fields := shape.fields):
                return Gap(depth, fields) if shape.is_known and not shape._takes_any_key else None
            shape = shape._inside(part)
        return None

    @property
    def fields(self) -> set[str]:
        declared = {name for schema in self._variants for name in _properties(schema)}
        required = {name for schema in self._variants for name in schema.get("required", [])}
        return declared | required | {key for each in self.examples if isinstance(each, dict) for key in each}

    @property
    def has_schema(self) -> bool:
        """Whether a schema says which fields there are."""
        scalars = ("string", "number", "integer", "boolean", "array")
        return any("properties" in schema or schema.get("type") in scalars for schema in self._variants)

    @property
    def is_known(self) -> bool:
        return self.has_schema or any(each is not None for each in self.examples)

    @property
    def _takes_any_key(self) -> bool:
        return any(
            isinstance(schema.get("additionalProperties"), dict) or "patternProperties" in schema
            for schema in self._variants
        )

    def _inside(self, part: str | int) -> "Shape":
        if isinstance(part, str):
            schemas = [_properties(schema).get(part) for schema in self._variants]
            examples = [each[part] for each in self.examples if isinstance(each, dict) and part in each]
        else:
            schemas = [schema.get("items") for schema in self._variants]
            examples = [item for each in self.examples if isinstance(each, list) for item in each]
        return Shape(schemas, examples, self.root)

    @property
    def _variants(self) -> Iterator[dict[str, Any]]:
        waiting, seen = list(self.schemas), set()
        while waiting:
            schema = waiting.pop()
            if isinstance(schema, dict) and id(schema) not in seen:
                seen.add(id(schema))
                yield schema
                waiting += [each for key in ("allOf", "anyOf", "oneOf") for each in schema.get(key, [])]
                waiting += [schema.get("then"), schema.get("else"), self._target(schema.get("$ref", ""))]

    def _target(self, reference: str) -> Any:
        target = self.root if reference.startswith("#") else None
        for key in reference.split("/")[1:]:
            target = target.get(key) if isinstance(target, dict) else None
        return target


def _properties(schema: dict[str, Any]) -> dict[str, Any]:
    return schema.get("properties", {})
