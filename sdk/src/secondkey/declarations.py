"""What a parameter's annotation and `Field` declare. This needs Pydantic, which the decorator can lack."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from secondkey import edits, values

# Parts of the names of Pydantic's errors. Any other error means that the value has another type.
LIMITS = (
    "greater_than",
    "less_than",
    "multiple_of",
    "too_short",
    "too_long",
    "pattern_mismatch",
    "_digits",
    "_places",
    "value_error",
    "assertion_error",
)


class Declaration:
    def __init__(self, field: FieldInfo) -> None:
        self.field = field
        # Only what describes the value. An alias or a default has no meaning outside a model.
        about = Field(
            description=field.description,
            discriminator=field.discriminator,
            json_schema_extra=field.json_schema_extra,
        )
        self.adapter: TypeAdapter[Any] | None = None
        with suppress(Exception):  # An annotation can be anything, and then declares nothing.
            annotated: Any = Annotated[field.annotation, *field.metadata, about]
            adapter = TypeAdapter(annotated)
            self.adapter = adapter if adapter.pydantic_complete else None

    @classmethod
    def of(cls, annotation: Any, default: Any = None) -> "Declaration":
        if isinstance(default, FieldInfo):
            return cls(FieldInfo.from_annotated_attribute(annotation, default))
        return cls(FieldInfo.from_annotation(annotation))

    def validated(self, given: Any, place: str) -> Any:
        """A caller's value as a framework would pass it on, or as it is if the two look alike.

        A broken limit is a ValueError. A value of another type is a TypeError.
        """
        parsed, errors = self._parse(given)
        if broken := [error for error in errors if any(word in error["type"] for word in LIMITS)]:
            raise ValueError(describe(broken, place))
        if errors:
            raise TypeError(describe(errors, place))
        if parsed is None or _look_alike(parsed, given):
            return given
        if not isinstance(given, str | Mapping | list | tuple | set):
            raise TypeError(f"{place} would lose something, as a Decimal does when it becomes a float.")
        # The value may have been validated already, so only a change that is safe to repeat is made.
        return parsed if _look_alike(self._parse(parsed)[0], parsed) else given

    def parse_edit(self, approved: Any, original: Any, place: str) -> Any:
        """The edit in its declared types, or None if that cannot be had. A ValueError if it is invalid."""
        parsed, errors = self._parse(values.plain(edits.unmasked(approved, original)))
        if errors:
            # What the value already broke is not the edit's fault.
            shown = values.to_json(original, place)
            _, earlier = self._parse(values.plain(edits.unmasked(shown, original)))
            known = [(error["loc"], error["input"]) for error in earlier]
            if new := [error for error in errors if (error["loc"], error["input"]) not in known]:
                raise ValueError(describe(new, place))
        with suppress(TypeError):
            values.to_json(parsed, place)
            return parsed
        return None

    def accepts(self, shown: Any) -> bool:
        parsed, errors = self._parse(values.plain(shown))
        with suppress(TypeError):
            return not errors and edits.kind_of(values.to_json(parsed, "value")) == edits.kind_of(shown)
        return False

    def _parse(self, value: Any) -> tuple[Any, list[ErrorDetails]]:
        if self.adapter is None:
            return None, []
        try:
            return self.adapter.validate_python(value, strict=False, by_name=True), []
        except ValidationError as error:
            return None, error.errors()
        except (TypeError, AttributeError, LookupError):
            return None, []  # A validator that reads only the model's raw input.


def describe(errors: list[ErrorDetails], *place: str) -> str:
    """Never quotes the value, which may be secret."""
    return "; ".join(f"{'.'.join(map(str, (*place, *each['loc'])))}: {each['msg']}" for each in errors)


def _look_alike(parsed: Any, given: Any) -> bool:
    try:
        shown = values.to_json(parsed, "value")
    except TypeError:
        return True  # Such as the lazy iterator that Pydantic makes for an Iterable.
    with suppress(TypeError):
        return edits.same(shown, values.to_json(given, "value"))
    return False
