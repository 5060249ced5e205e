"""Strict serializers for request bodies and the configuration file. Nothing is coerced or ignored."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from functools import cache
from typing import Any

from django.conf import settings
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.settings import api_settings

from core import durations, exactjson, outbound, schemas
from core.errors import Fault, Invalid, Path, dotted, suggest


class Strict(serializers.Serializer):
    # An unknown key is refused: a misspelt "arguments" must not approve the unedited call.

    default_error_messages = {"invalid": "Expected an object with named fields."}

    def to_internal_value(self, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return super().to_internal_value(data)
        unknown = [key for key in data if key not in self.fields][:20]
        errors: Any = {key: [f"Unknown key. {suggest(key, self.fields)}"] for key in unknown}
        try:
            # Many clients send null for an optional field that they leave out.
            values = super().to_internal_value({k: v for k, v in data.items() if v is not None})
        except serializers.ValidationError as error:
            errors |= error.detail
        if errors:
            raise serializers.ValidationError(errors)
        return values

    @classmethod
    def check(cls, data: Any) -> dict[str, Any]:
        if not isinstance(data, Mapping):
            raise Invalid("Expected an object with named fields.")
        try:
            return _shared(cls).run_validation(data)
        except serializers.ValidationError as error:
            raise Invalid.listing(list(faults_of(error.detail))) from None


@cache
def _shared(serializer: type[Strict]) -> Strict:
    """Share one instance. Building its fields costs more than a query, and validating keeps no state."""
    return serializer()


class Text(serializers.CharField):
    default_error_messages = {
        "invalid": "Expected text, in quotes.",
        "max_length": "Longer than the limit of {max_length:,} characters.",
    }

    def __init__(self, **kwargs: Any) -> None:
        kwargs.setdefault("allow_blank", not kwargs.get("required", True))
        super().__init__(trim_whitespace=False, **kwargs)
        # DRF's check for surrogates walks the text in Python, and the JSON reader has made it already.
        self.validators = [v for v in self.validators if "Surrogate" not in type(v).__name__]

    def to_internal_value(self, data: Any) -> str:
        if not isinstance(data, str):
            self.fail("invalid")
        return exactjson.storable(data)


class Id(serializers.UUIDField):
    def to_internal_value(self, data: Any) -> Any:
        # DRF would also take a number.
        return super().to_internal_value(data) if isinstance(data, str) else self.fail("invalid")


class ShortList(serializers.ListField):
    """An optional list. One that is too long is refused before its items are read."""

    def __init__(self, *, max_length: int, **kwargs: Any) -> None:
        super().__init__(required=False, max_length=max_length, **kwargs)
        self.limit = max_length

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, list) and len(data) > self.limit:
            raise serializers.ValidationError(f"More than the limit of {self.limit:,} items.")
        return super().to_internal_value(data)


class OptionalText(serializers.CharField):
    """In a reply: null, where the column holds an empty string."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(allow_null=True, **kwargs)

    def to_representation(self, value: str) -> Any:
        return value or None


class CallbackUrl(Text):
    def __init__(self) -> None:
        super().__init__(required=False, max_length=2000, help_text="Gets a signed POST at each ending.")

    def to_internal_value(self, data: Any) -> str:
        try:
            outbound.check_untrusted(url := super().to_internal_value(data))
        except outbound.Refused as error:
            raise serializers.ValidationError(str(error)) from None
        return url


class Flag(serializers.BooleanField):
    default_error_messages = {"invalid": "Expected true or false."}

    def to_internal_value(self, data: Any) -> bool:
        if not isinstance(data, bool):
            self.fail("invalid")
        return data


@extend_schema_field({})
class AnyJSON(serializers.Field):
    def to_internal_value(self, data: Any) -> Any:
        return data

    def to_representation(self, value: Any) -> Any:
        return value


@extend_schema_field({"type": "object", "additionalProperties": {}})
class JSONObject(AnyJSON):
    def to_internal_value(self, data: Any) -> Any:
        if not isinstance(data, dict):
            raise serializers.ValidationError("Expected an object with named fields.")
        return data


@extend_schema_field(str)
class Duration(serializers.Field):
    def to_internal_value(self, data: Any) -> timedelta:
        try:
            return durations.parse(data)
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None


class JSONSchema(JSONObject):
    def to_internal_value(self, data: Any) -> Any:
        if faults := schemas.faults_in_schema(super().to_internal_value(data)):
            raise serializers.ValidationError([str(fault) for fault in faults])
        return data


class Choice(serializers.ChoiceField):
    def to_internal_value(self, data: Any) -> Any:
        if not isinstance(data, str) or data not in self.choices:
            raise serializers.ValidationError(f"Expected one of: {', '.join(map(str, self.choices))}.")
        return data


def check_length(field: str, text: str) -> None:
    limit = settings.SECONDKEY_MAX_REASON_CHARS
    if len(text) > limit:
        message = f"Longer than the limit of {limit:,} characters (SECONDKEY_MAX_REASON_CHARS)."
        raise Invalid.at(field, message, code="too_long")


def faults_of(errors: Any, path: Path = ()) -> Iterator[Fault]:
    """DRF's nested errors as a flat list."""
    if isinstance(errors, Mapping):
        for key, nested in errors.items():
            yield from faults_of(nested, path if key == api_settings.NON_FIELD_ERRORS_KEY else (*path, key))
    elif isinstance(errors, list):
        for index, nested in enumerate(errors):
            yield from faults_of(nested, path if isinstance(nested, str) else (*path, index))
    else:
        yield Fault(dotted(path), str(errors))
