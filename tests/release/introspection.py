"""Run by `secondkey shell` in the version under study, so it imports none of the server's own modules.

It reads a list of paths on standard input, and prints what it finds as JSON.
"""

import argparse
import json
import sys
from contextlib import suppress
from pathlib import Path

from django.core.management import call_command, get_commands, load_command_class
from django.test import Client
from rest_framework import serializers


def command_schema(parser):
    """A command line as a JSON Schema, with a property for each flag, position and subcommand."""
    schema = {"properties": {}, "required": []}
    positions = (f"argument {number}" for number in range(1, 100))
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            schema["properties"] |= {name: command_schema(each) for name, each in action.choices.items()}
            continue
        names = action.option_strings or [next(positions)]
        schema["properties"] |= {name: {"enum": list(action.choices or [])} for name in names}
        schema["required"] += names if action.required else []
    return schema


def own_commands():
    for name, app in get_commands().items():
        with suppress(ImportError):  # A library's command may need a package that we do not use.
            command = load_command_class(app, name)
            if "site-packages" not in Path(sys.modules[command.__module__].__file__).parts:
                yield name, command_schema(command.create_parser("secondkey", name))


def field_schema(field):
    if isinstance(field, serializers.Serializer):
        return {
            "properties": {name: field_schema(each) for name, each in field.fields.items()},
            "required": [name for name, each in field.fields.items() if each.required],
        }
    if hasattr(field, "child"):
        return {"items": field_schema(field.child)}
    return {"enum": list(getattr(field, "choices", []))}


def subclasses(parent):
    for child in parent.__subclasses__():
        yield from (child, *subclasses(child))


def serializer_with(*keys):
    """Found by its keys, since its name and its module are free to change."""
    found = [each for each in subclasses(serializers.Serializer) if {*keys} <= each._declared_fields.keys()]
    assert found, f"No serializer has the keys {keys}."
    return field_schema(found[0]())


def describe(paths):
    call_command("migrate", verbosity=0, skip_checks=True)
    client = Client(headers={"Host": "localhost"})
    commands = dict(own_commands())  # This also imports the serializers that `apply` uses.
    return {
        "commands": {"properties": commands},
        "configuration": serializer_with("users", "agents", "policy"),
        "policy": serializer_with("rules", "default", "tests"),
        "openapi": client.get("/api/schema?format=json").json(),
        "workflow": client.get("/api/schema/workflow").json(),
        "paths": [path for path in paths if client.get(path).status_code != 404],
        "metrics": client.get("/metrics", headers={"Authorization": "Bearer token"}).text,
    }


if __name__ == "__main__":
    print(json.dumps(describe(json.load(sys.stdin))))
