"""Serializers for the replies on the hot paths."""

from collections.abc import Callable
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

from django.utils.functional import cached_property
from rest_framework import serializers
from rest_framework.fields import SkipField


class QuickOutput(serializers.Serializer):
    """Gives what DRF gives. It works out once how to read each field, where DRF does so for each reply."""

    added_by_caller: tuple[str, ...] = ()  # Fields that are in the schema, and left out here.

    def to_representation(self, instance: Any) -> dict[str, Any]:
        data = {}
        for name, field, read, write in self._plan:
            try:
                value = read(instance)
            except AttributeError:
                try:
                    value = field.get_attribute(instance)  # It knows the field's default.
                except SkipField:
                    continue
            data[name] = None if value is None else write(value)
        return data

    @cached_property
    def _plan(self) -> list[tuple[str, Any, Callable[[Any], Any], Callable[[Any], Any]]]:
        return [
            (
                name,
                field,
                attrgetter(".".join(field.source_attrs)) if field.source_attrs else lambda row: row,
                _time if type(field) is serializers.DateTimeField else field.to_representation,
            )
            for name, field in self._readable_by_name.items()
        ]

    @property
    def _readable_fields(self) -> Any:
        """DRF's own `to_representation` reads this, and must leave out the same fields."""
        return self._readable_by_name.values()

    @property
    def _readable_by_name(self) -> dict[str, Any]:
        fields = self.fields.items()
        return {name: each for name, each in fields if not (each.write_only or name in self.added_by_caller)}


def _time(value: datetime) -> str:
    return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
