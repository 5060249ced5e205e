"""Drafting a JSON Schema from examples. It names keys and types, and never quotes a value."""

from collections import Counter
from collections.abc import Collection
from typing import Any

from tools import secrets

DEEPEST = 6
MOST_KEYS = 50  # An object with more is taken for a map, whose keys are data.
TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}


class Draft:
    """What the values at one place have had in common so far."""

    def __init__(self, depth: int = 0) -> None:
        self.depth = depth
        self.types: Counter[str] = Counter()
        self.members: dict[str, Draft] | None = {}
        self.items: Draft | None = None

    def add(self, value: Any, secret_fields: Collection[str] = ()) -> None:
        """What is inside a secret field is not looked at, since even its keys are hidden."""
        hidden = {id(holder[key]) for field in secret_fields for holder, key in secrets.places(value, field)}
        self._add(value, hidden)

    def _add(self, value: Any, hidden: set[int]) -> None:
        # Never "integer": that every amount was whole so far does not mean that the next one is.
        self.types[TYPES.get(type(value), "number")] += 1
        if self.depth == DEEPEST or id(value) in hidden:
            self.members = None
        elif isinstance(value, list):
            for item in value:
                self.items = self.items or Draft(self.depth + 1)
                self.items._add(item, hidden)
        elif isinstance(value, dict) and self.members is not None:
            if len(self.members.keys() | value.keys()) > MOST_KEYS:
                self.members = None
                return
            for key, item in value.items():
                self.members.setdefault(key, Draft(self.depth + 1))._add(item, hidden)

    def schema(self) -> dict[str, Any]:
        types = sorted(self.types)
        schema: dict[str, Any] = {"type": types[0] if len(types) == 1 else types}
        if self.items:
            schema["items"] = self.items.schema()
        # A tool that never had an argument takes none. An empty object inside a call is more often a map.
        if self.members or (self.members == {} and self.depth == 0 and self.types["object"]):
            schema["properties"] = {key: each.schema() for key, each in self.members.items()}
            always = [key for key, each in self.members.items() if each.types.total() == self.types["object"]]
            schema |= {"required": always} if always else {}
            schema["additionalProperties"] = False
        return schema
