"""Helpers for the sections of the configuration file. Each fault gives its path in the file."""

from collections.abc import Iterator
from typing import Any, TypeVar

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import models
from rest_framework import serializers

from core.errors import Fault, Invalid, suggest
from core.fields import ExactJSONField
from core.validation import Strict, Text

M = TypeVar("M", bound=models.Model)
Entries = list[dict[str, Any]]


class Entry(Strict):
    """In a file, a key left empty means "none". Commenting out a person's last role must remove it."""

    def to_internal_value(self, data: Any) -> Any:
        values = super().to_internal_value(data)
        for key, field in self.fields.items():
            if key in data and data[key] is None:
                if isinstance(field, serializers.ListField):
                    values[field.source] = []
                elif isinstance(field, Text):
                    values[field.source] = ""
                elif not field.allow_null:
                    raise serializers.ValidationError(
                        {key: ["This is empty. Give it a value, or remove it."]}
                    )
                else:
                    values[field.source] = None
        return values


def each(section: str, entries: Entries, *, key: str = "name") -> Iterator[tuple[str, dict[str, Any]]]:
    seen = set()
    for index, entry in enumerate(entries):
        if entry[key] in seen:
            raise Invalid.at(f"{section}[{index}].{key}", f'"{entry[key]}" is listed twice.')
        seen.add(entry[key])
        yield f"{section}[{index}]", dict(entry)


def find(model: type[M], name: str, place: str, *, key: str = "name") -> M:
    if found := model._default_manager.filter(**{key: name}).first():
        return found
    known = model._default_manager.values_list(key, flat=True)
    raise Invalid.at(place, f'There is no {model._meta.verbose_name} "{name}". {suggest(name, known)}')


def assign(instance: M, values: dict[str, Any], place: str) -> M:
    """Set the given fields, leave the others, and run the checks that the admin's form would."""
    for name, value in values.items():
        setattr(instance, name, value)
    try:
        # JSON fields arrive parsed, and cleaning would read a text value as JSON again.
        instance.full_clean([f.name for f in instance._meta.fields if isinstance(f, ExactJSONField)])
    except ValidationError as error:
        faults = [
            Fault("" if field == NON_FIELD_ERRORS else field, message).under(place)
            for field, messages in error.message_dict.items()
            for message in messages
        ]
        raise Invalid.listing(faults) from None
    return instance
