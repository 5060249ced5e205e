"""A function's parameters: what each declares, and how arguments by name become a call."""

import inspect
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, get_type_hints

if TYPE_CHECKING:
    from secondkey.declarations import Declaration

Parameter = inspect.Parameter


class Signature:
    """`declared` is empty without Pydantic. `extra` is the declaration of `**kwargs`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.signature = inspect.signature(function)
        self.parameters = self.signature.parameters
        self.annotations = {name: _annotation(each, function) for name, each in self.parameters.items()}
        self.declared: dict[str, Declaration] = {}
        self.extra: Declaration | None = None
        if _has_pydantic():
            self._declare()

    def by_name(self, bound: inspect.BoundArguments) -> dict[str, Any]:
        """`*args` is one argument, and each of `**kwargs` has its own name."""
        arguments: dict[str, Any] = {}
        for name, value in bound.arguments.items():
            named = value if self.parameters[name].kind is Parameter.VAR_KEYWORD else {name: value}
            if twice := named.keys() & arguments.keys():
                raise TypeError(
                    f"Two arguments are called {twice.pop()!r}; a reviewer could not tell them apart."
                )
            arguments |= named
        return arguments

    def bind(self, arguments: dict[str, Any]) -> inspect.BoundArguments:
        """The reverse of `by_name`."""
        named, positional = dict(arguments), list[Any]()
        for name, parameter in self.parameters.items():
            if parameter.kind is Parameter.VAR_POSITIONAL:
                if not isinstance(rest := named.pop(name, ()), tuple):
                    raise TypeError(f"{name!r} must be a list")
                positional += rest
            elif parameter.kind is not Parameter.VAR_KEYWORD:
                # A default would be a value that the reviewer did not see.
                if name not in named:
                    raise TypeError(f"{name!r} was removed")
                if parameter.kind is not Parameter.KEYWORD_ONLY:
                    positional.append(named.pop(name))
        return self.signature.bind(*positional, **named)

    def _declare(self) -> None:
        from secondkey.declarations import Declaration

        for name, parameter in self.parameters.items():
            annotation = self.annotations[name]
            if parameter.kind is Parameter.VAR_KEYWORD:
                self.extra = Declaration.of(annotation)
            elif parameter.kind is Parameter.VAR_POSITIONAL:
                self.declared[name] = Declaration.of(tuple[annotation, ...])  # type: ignore[valid-type]
            else:
                self.declared[name] = Declaration.of(annotation, parameter.default)


def _annotation(parameter: Parameter, function: Callable[..., Any]) -> Any:
    """One at a time, so that a name imported only for type checking does not hide the others."""
    if parameter.annotation is Parameter.empty:
        return Any
    inner = inspect.unwrap(function)
    inner = inspect.unwrap(inner.func) if isinstance(inner, partial) else inner
    names = getattr(inner, "__globals__", None) or getattr(inspect.getmodule(inner), "__dict__", {})
    holder = SimpleNamespace(__annotations__={"value": parameter.annotation})
    try:
        return get_type_hints(holder, names, include_extras=True)["value"]
    except (NameError, TypeError, AttributeError, SyntaxError):
        return Any


def _has_pydantic() -> bool:
    """Version 2.11 or later, which can read a model's fields by name."""
    if not find_spec("pydantic"):
        return False
    from pydantic import VERSION

    return tuple(map(int, VERSION.split(".")[:2])) >= (2, 11)
