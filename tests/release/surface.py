"""The public names of a version, computed from its code.

Where the code does not say what is public, the release's manual does. Each name that the manual
mentions is then looked for in the code.
"""

import ast
import json
import os
import re
import subprocess
import tempfile
import tomllib
from contextlib import suppress
from pathlib import Path

import griffe
from prometheus_client.parser import text_string_to_metric_families

INTROSPECTION = Path(__file__).with_name("introspection.py")
POSITIONAL = (griffe.ParameterKind.positional_only, griffe.ParameterKind.positional_or_keyword)


class Surface:
    def __init__(self, version, release):
        self.names = set()
        self.demands = set()  # A name, and what its users must supply or cope with.

        pages = [*release.source.glob("docs/*.md"), *release.source.glob("examples/*.py")]
        self.manual = "\n".join(page.read_text() for page in pages)
        self._add_server(version)
        self._add_scripts(version)
        self._add_strings(version)
        self._add_sdk(version, release)

    def breaks_in(self, later):
        gone = [f"{name}: gone" for name in self.names - later.names]
        added = [f"{name}: now {what}" for name, what in later.demands - self.demands if name in self.names]
        return sorted(gone + added)

    def _add_server(self, version):
        found = introspect(version, sorted(set(re.findall(r"`(/[a-z/-]+)`", self.manual))))
        self._add_schema("secondkey", found["commands"])
        for name in ("configuration", "policy", "workflow"):
            self._add_schema(name, found[name])
        self._add_routes(found["openapi"])
        self.names |= {f"path {path}" for path in found["paths"]}
        for family in text_string_to_metric_families(found["metrics"]):
            labels = {f" by {label}" for sample in family.samples for label in sample.labels}
            self.names |= {f"metric {family.name}{label}" for label in ["", *labels]}

    def _add_routes(self, openapi):
        for path, operations in openapi["paths"].items():
            for method, operation in operations.items():
                route = f"{method.upper()} {re.sub(r'{[^}]*}', '{}', path)}"
                given = [each for each in operation.get("parameters", []) if each["in"] != "path"]
                parameters = {
                    "properties": {each["name"]: each["schema"] for each in given},
                    "required": [each["name"] for each in given if each.get("required")],
                }
                self.names.add(route)
                self._add_schema(f"{route} query", parameters, openapi)
                bodies = {"body": operation.get("requestBody", {}), **operation["responses"]}
                for label, body in bodies.items():
                    schemas = [each["schema"] for each in body.get("content", {}).values()]
                    self._add_schema(
                        f"{route} {label}", {"allOf": schemas}, openapi, is_reply=label != "body"
                    )

    def _add_schema(self, name, schema, root=None, *, is_reply=False, inside=()):
        root = root or schema

        def add(name, part, inside=inside):
            if isinstance(part, dict):
                self._add_schema(name, part, root, is_reply=is_reply, inside=inside)

        if (reference := schema.get("$ref")) and reference not in inside:
            add(name, resolve(root, reference), (*inside, reference))
        types = schema.get("type", [])
        values = [*schema.get("enum", []), *([schema["const"]] if "const" in schema else [])]
        self.names.add(name)
        self.names |= {f"{name} as {each}" for each in ([types] if isinstance(types, str) else types)}
        self.names |= {f"{name} = {value}" for value in values}
        if is_reply:
            self.names |= {f"{name} {key} always" for key in schema.get("required", [])}
            self.demands |= {(name, "may be null")} if schema.get("nullable") else set()
        else:
            self.demands |= {(name, f"requires {key}") for key in schema.get("required", [])}

        for key, part in schema.get("properties", {}).items():
            add(f"{name} {key}", part)
        for part in (schema.get("items"), schema.get("additionalProperties")):
            add(f"{name}[]", part)
        for part in schema.get("allOf", []):
            add(name, part)
        for part in [*schema.get("anyOf", []), *schema.get("oneOf", [])]:
            add(name, part | {"required": []})  # What only one alternative requires is optional.
        step_type = schema.get("if", {}).get("properties", {}).get("type", {}).get("const")
        add(f"{name} ({step_type})" if step_type else name, schema.get("then"))
        add(name, schema.get("else"))

    def _add_scripts(self, version):
        for project in ("pyproject.toml", "sdk/pyproject.toml"):
            about = tomllib.loads((version.source / project).read_text())["project"]
            offered = [*about["scripts"], *about.get("optional-dependencies", [])]
            self.names |= {f"package {about['name']} {name}" for name in offered}
        for script, pattern in [
            ("secondkey-hook", r"secondkey-hook (\w+)"),
            ("secondkey-mcp", r"(?m)^  (--[\w-]+)"),
        ]:
            usage = run(version, script, "--help")
            self.names |= {f"{script} {word}" for word in re.findall(pattern, usage)}

    def _add_strings(self, version):
        sdk = spelled_in(version.source.glob("sdk/src/**/*.py"))
        server = spelled_in(server_files(version.source))
        for variable in re.findall(r"\b[A-Z]+(?:_[A-Z]+)+\b", self.manual):
            readers = [reader for reader, has in [("server", server), ("SDK", sdk)] if has(variable)]
            self.names |= {f"{reader} variable {variable}" for reader in readers}
        for subject, types in re.findall(r"(?m)^\| `(\w+\.)` \| (.*)", self.manual):
            events = [subject + each for each in re.findall(r"`(\w+)`", types)]
            self.names |= {f"webhook {event}" for event in events if server(event)}
        for codes in re.findall(r"(?m)^\| [45]\d\d \| (.*)", self.manual):
            self.names |= {f"error {code}" for code in re.findall(r"`(\w+)`", codes) if server(code)}

    def _add_sdk(self, version, release):
        package = load_sdk(version)
        for path in public_paths(load_sdk(release), self.manual):
            with suppress(KeyError, griffe.AliasResolutionError):
                found = package.modules_collection[path]
                # The package loads its names on first use, and only those in `__all__`.
                if found.parent is not package or found.is_exported:
                    self._add_object(path, found)

    def _add_object(self, path, found):
        self.names.add(path)
        if found.is_class:
            self.names |= {
                f"{path}.{name}" for name in assigned_attributes(found) if not name.startswith("_")
            }
            for name, member in found.all_members.items():
                if not name.startswith("_") or name.endswith("__"):
                    self._add_object(f"{path}.{name}", member)
        elif found.is_function:
            self.names.add(f"{path} is {'async' if 'async' in found.labels else 'sync'}")
            for position, parameter in enumerate(found.parameters):
                is_variadic = "variadic" in parameter.kind.value
                self.names.add(f"{path}({parameter.kind.value if is_variadic else parameter.name})")
                if parameter.kind in POSITIONAL:
                    self.names.add(f"{path}({parameter.name}) at {position}")
                if parameter.required and not is_variadic:
                    self.demands.add((path, f"requires {parameter.name}"))


def run(version, script, *words, input=None, **environment):
    imports = os.pathsep.join([str(version.source), str(version.source / "sdk/src")])
    done = subprocess.run(
        [version.scripts / script, *words],
        env=os.environ | environment | {"PYTHONPATH": imports},
        cwd=version.source,  # Celery puts this folder first on the import path.
        input=input,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def introspect(version, paths):
    code = f"import runpy; runpy.run_path({str(INTROSPECTION)!r}, run_name='__main__')"
    with tempfile.TemporaryDirectory() as home:
        settings = {"SECONDKEY_HOME": home, "SECONDKEY_METRICS_TOKEN": "token", "DATABASE_URL": ""}
        printed = run(version, "secondkey", "shell", "-c", code, input=json.dumps(paths), **settings)
    return json.loads(printed.splitlines()[-1])


def resolve(root, reference):
    for key in reference.split("/")[1:]:
        root = root[key]
    return root


def server_files(source):
    wheel = tomllib.loads((source / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"][
        "wheel"
    ]
    folders = [source / name for name in wheel["only-include"] if not name.startswith("sdk")]
    return [file for folder in folders for file in folder.rglob("*.py") if "migrations" not in file.parts]


def spelled_in(files):
    """Tells whether these files hold a string: whole, or in two parts as f"run.{state}" makes it."""
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    # A table that is keyed by a name, such as its wording for a page, does not produce that name.
    keys = {key for node in nodes if isinstance(node, ast.Dict) for key in node.keys}
    strings = {node.value for node in nodes if isinstance(node, ast.Constant) and node not in keys}
    beginnings = [
        node.values[0] for node in nodes if isinstance(node, ast.JoinedStr) and len(node.values) == 2
    ]
    prefixes = {"", *(node.value for node in beginnings if isinstance(node, ast.Constant))}
    return lambda name: any(name.startswith(each) and name.removeprefix(each) in strings for each in prefixes)


def load_sdk(version):
    return griffe.load("secondkey", search_paths=[version.source / "sdk/src"], try_relative_path=False)


def assigned_attributes(cls):
    """griffe misses those of `self.a, self.b = a, b`."""
    for each in [cls, *cls.mro()]:
        for node in ast.walk(ast.parse(each.source)):
            match node:
                case ast.Attribute(value=ast.Name(id="self"), ctx=ast.Store()):
                    yield node.attr


def public_paths(package, manual):
    """What the modules that the manual imports from export, also under the module that defines each."""
    for module, imported in re.findall(r"from (secondkey[\w.]*) import ([\w, ]+)", manual):
        found = package.modules_collection[module]
        for name in found.exports or re.findall(r"\w+", imported):
            yield from (f"{module}.{name}", found[name].canonical_path)
