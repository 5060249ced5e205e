"""One call's validated arguments. The decorator and the adapters all show and edit them through this."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from secondkey import edits, values
from secondkey.errors import UnusableEdit
from secondkey.signatures import Signature

if TYPE_CHECKING:
    from secondkey.declarations import Declaration


class Arguments:
    """Raises TypeError for a value that has no JSON form."""

    def __init__(
        self,
        by_name: dict[str, Any],
        declared: Mapping[str, "Declaration"],
        extra: "Declaration | None" = None,
        annotations: Mapping[str, Any] | None = None,
    ) -> None:
        self.by_name, self.declared, self.extra = by_name, declared, extra
        self.annotations = annotations or {}
        self.shown = {name: values.to_json(value, name) for name, value in by_name.items()}

    @classmethod
    def of(cls, signature: Signature, by_name: dict[str, Any]) -> Self:
        return cls(by_name, signature.declared, signature.extra, signature.annotations)

    def edit_schema(self) -> dict[str, Any]:
        """Empty if nothing is declared about any argument."""
        declarations = [self.declared.get(name, self.extra) for name in self.shown]
        if not any(
            each and (each.field.annotation is not Any or each.field.metadata) for each in declarations
        ):
            return {}
        from secondkey import edit_schemas

        return edit_schemas.build(self.shown, self.declared, self.extra)

    def approved(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """A review's arguments as the values that the function gets."""
        try:
            if removed := (self.shown.keys() & self.declared.keys()) - arguments.keys():
                raise TypeError(f"{removed.pop()!r} was removed")
            unknown = arguments.keys() - self.shown.keys() - self.declared.keys()
            if unknown and self.declared and not self.extra:
                raise TypeError(f"there is no parameter {unknown.pop()!r}")
            return {name: self._approved(name, value) for name, value in arguments.items()}
        except (TypeError, ValueError, ArithmeticError) as error:
            raise UnusableEdit(f"The approved arguments do not fit the function: {error}") from error

    def as_input(self, approved: dict[str, Any], raw: dict[str, Any]) -> dict[str, Any]:
        """What the model would have sent for `approved`: its own `raw` input, with only the changes."""
        fields = {name: each.field for name, each in self.declared.items()}
        return _members_as_input(approved, self.by_name, raw, fields)

    def _approved(self, name: str, value: Any) -> Any:
        original = self.by_name.get(name)
        if name in self.shown and edits.same(self.shown[name], value):
            return original
        declaration = self.declared.get(name, self.extra)
        if declaration is None:
            return edits.applied(value, original, name, self.annotations.get(name))
        parsed = declaration.parse_edit(value, original, name)
        annotation = declaration.field.annotation if declaration.adapter else self.annotations.get(name)
        return edits.applied(value, original, name, annotation, parsed=parsed)


def _as_input(new: Any, old: Any, raw: Any) -> Any:
    if values.is_secret(new):
        return _as_input(new.get_secret_value(), None, None)
    if (members := values.members_of(new)) is not None:
        fields = getattr(type(new), "__pydantic_fields__", {})
        if getattr(new, "__pydantic_root_model__", False):
            return _as_input(new.root, getattr(old, "root", None), raw)
        if type(old) is type(new) and isinstance(raw, dict):
            return _members_as_input(members, values.members_of(old), raw, fields)
        return _members_as_input(members, {}, {}, fields)
    if isinstance(new, list | tuple):
        if isinstance(old, list | tuple) and isinstance(raw, list) and len(old) == len(raw) == len(new):
            return [r if n == o else _as_input(n, o, r) for n, o, r in zip(new, old, raw, strict=True)]
        return [_as_input(item, None, None) for item in new]
    return values.to_json(new, "argument")


def _members_as_input(
    new: Mapping[Any, Any], old: Any, raw: Any, fields: Mapping[str, Any]
) -> dict[str, Any]:
    result = {}
    for name, value in new.items():
        keys = [*_aliases(fields.get(name)), values.key_text(name)]
        key = next((each for each in keys if each in raw), keys[0])
        if name not in old or value != old[name]:
            result[key] = _as_input(value, old.get(name), raw.get(key))
        elif key in raw:
            result[key] = raw[key]
    return result


def _aliases(field: Any) -> list[str]:
    alias = getattr(field, "validation_alias", None)
    return [each for each in getattr(alias, "choices", [alias]) if isinstance(each, str)]
