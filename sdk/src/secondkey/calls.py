"""A call to a decorated function: what the reviewer sees of it, and how it runs once approved."""

import copy
import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any

from secondkey import edits, values
from secondkey.arguments import Arguments
from secondkey.errors import UnusableEdit
from secondkey.file_arguments import FileArguments, schema_fixing
from secondkey.signatures import Parameter, Signature


class Call:
    """`arguments` has every parameter by name, validated and with its default, except those in `unshown`."""

    def __init__(
        self, signature: Signature, args: tuple[Any, ...], kwargs: dict[str, Any], unshown: Collection[str]
    ) -> None:
        self.signature = signature
        bound = signature.signature.bind(*args, **kwargs)
        passed = signature.by_name(bound).keys()
        bound.apply_defaults()
        given = signature.by_name(bound)
        self._generated: set[str] = set()
        for name in (name for name in given if name not in passed and name in signature.declared):
            given[name] = self._default(name, given)

        receiver = [name for name in list(signature.parameters)[:1] if name in ("self", "cls")]
        self.unshown = {name: given[name] for name in (*unshown, *receiver) if name in given}
        self._given = {name: value for name, value in given.items() if name not in self.unshown}
        self._declared = dict(signature.declared)
        self.files = FileArguments()
        taken = {name: self.files.take(value, name) for name, value in self._given.items()}
        self._with_files = {name for name, value in taken.items() if value is not self._given[name]}
        self._given = taken
        for name in self._with_files:
            # Its annotation describes the file, and not what stands for it.
            if declaration := self._declared.get(name, signature.extra):
                self._declared[name] = declaration.of(Any)
        validated = {
            name: self._validated(name, value) if name in passed - self._with_files else value
            for name, value in self._given.items()
        }
        self._show(validated)

    def edit_schema(self) -> dict[str, Any]:
        schema = self.arguments.edit_schema()
        fixed = schema_fixing({name: self._given[name] for name in self._with_files})
        return (
            schema | {"properties": schema.get("properties", {}) | fixed["properties"]} if fixed else schema
        )

    def rejoin(self, proposed: dict[str, Any]) -> bool:
        """Whether an earlier proposal is this same call, though it reads differently. If so, follow it.

        A generated default differs each time, and an older SDK proposed values as the caller gave them.
        """
        if proposed.keys() != self._given.keys():
            return False
        by_name = dict(self.arguments.by_name)
        for name, value in proposed.items():
            if name not in self._generated and not edits.same(self.arguments.shown[name], value):
                if not edits.same(values.to_json(self._given[name], name, lenient=True), value):
                    return False
                by_name[name] = self._given[name]
        self._show(by_name)
        return True

    def approved(self, arguments: dict[str, Any]) -> inspect.BoundArguments:
        try:
            if hidden := arguments.keys() & self.unshown.keys():
                raise TypeError(f"{hidden.pop()!r} cannot be edited")
            approved = self.arguments.approved(arguments)
            approved |= {
                name: self.files.restore(approved[name]) for name in self._with_files & approved.keys()
            }
            return self.signature.bind(approved | self.unshown)
        except TypeError as error:
            raise UnusableEdit(f"The approved arguments do not fit the function: {error}") from error

    def _show(self, by_name: dict[str, Any]) -> None:
        self.arguments = Arguments(by_name, self._declared, self.signature.extra, self.signature.annotations)
        # A copy, so that nothing the caller changes while waiting can run.
        self.arguments.by_name = copy.deepcopy(by_name)

    def _default(self, name: str, given: dict[str, Any]) -> Any:
        """With `amount: int = Field(5)`, Python's own default is the Field."""
        field = self.signature.declared[name].field
        if not isinstance(given[name], type(field)):
            return given[name]
        if field.is_required():
            raise TypeError(f"missing a required argument: {name!r}")
        if field.default_factory:
            self._generated.add(name)
        return field.get_default(call_default_factory=True, validated_data=given)

    def _validated(self, name: str, value: Any) -> Any:
        if not (declaration := self._declared.get(name, self.signature.extra)):
            return value
        try:
            return declaration.validated(value, name)
        except TypeError:
            # Python does not enforce annotations. This one does not describe the value, so it is set aside.
            if value is not None:
                self._declared[name] = declaration.of(Any)
            return value


def check_gateable(function: Callable[..., Any], unshown: Collection[str]) -> None:
    inner = inspect.unwrap(function)
    if inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner):
        raise TypeError("A generator does its work after it returns, so its outcome cannot be reported.")
    if isinstance(inner, functools.partial) and inner.args:
        raise TypeError("A partial hides its positional arguments from the reviewer. Bind them by name.")
    parameters = inspect.signature(function).parameters
    takes_any = any(each.kind is Parameter.VAR_KEYWORD for each in parameters.values())
    # A misspelt name would send the value that it was meant to hide.
    if isinstance(unshown, str) or not (takes_any or set(unshown) <= parameters.keys()):
        raise TypeError(f"unshown must be a list of the function's parameters: {', '.join(parameters)}.")


def is_async(function: Callable[..., Any]) -> bool:
    inner = inspect.unwrap(function, stop=inspect.iscoroutinefunction)
    return inspect.iscoroutinefunction(inner) or inspect.iscoroutinefunction(type(inner).__call__)
