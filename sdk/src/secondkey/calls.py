"""A function call as named arguments, and approved arguments as a function call."""

import copy
import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any, get_type_hints

from secondkey import edits, values
from secondkey.errors import UnusableEdit

Parameter = inspect.Parameter


class Call:
    """`arguments` has every parameter by name, defaults included, and each of `**kwargs` under its own."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        unshown: Collection[str],
    ) -> None:
        self.signature = inspect.signature(function)
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        self.given: dict[str, Any] = {}
        for name, value in bound.arguments.items():
            named = value if self.signature.parameters[name].kind is Parameter.VAR_KEYWORD else {name: value}
            if twice := named.keys() & self.given.keys():
                raise TypeError(
                    f"Two arguments are called {twice.pop()!r}; a reviewer could not tell them apart."
                )
            self.given |= named
        receiver = [name for name in list(self.signature.parameters)[:1] if name in ("self", "cls")]
        self.unshown = {name: self.given[name] for name in (*unshown, *receiver) if name in self.given}
        shown = {name: value for name, value in self.given.items() if name not in self.unshown}
        self.arguments = {name: values.to_json(value, name) for name, value in shown.items()}
        # A copy, so that nothing the caller changes while waiting can run.
        self.shown = copy.deepcopy(shown)
        self.annotations = _annotations(function)

    def approved(self, arguments: dict[str, Any]) -> inspect.BoundArguments:
        try:
            if hidden := arguments.keys() & self.unshown.keys():
                raise TypeError(f"{hidden.pop()!r} cannot be edited")
            named = {
                name: edits.applied(value, self.shown.get(name), name, self.annotations.get(name))
                for name, value in arguments.items()
            }
            return self._bind(named | self.unshown)
        except (TypeError, ValueError, ArithmeticError) as error:
            raise UnusableEdit(f"The approved arguments do not fit the function: {error}") from error

    def _bind(self, named: dict[str, Any]) -> inspect.BoundArguments:
        positional: list[Any] = []
        for name, parameter in self.signature.parameters.items():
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


def check_gateable(function: Callable[..., Any], unshown: Collection[str]) -> None:
    inner = inspect.unwrap(function)
    if inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner):
        raise TypeError("A generator does its work after it returns, so its outcome cannot be reported.")
    if isinstance(inner, functools.partial) and inner.args:
        raise TypeError("A partial hides its positional arguments from the reviewer. Bind them by name.")
    parameters = inspect.signature(function).parameters
    takes_any = any(each.kind is Parameter.VAR_KEYWORD for each in parameters.values())
    # A slip here would send the very value that was meant to be kept back.
    if isinstance(unshown, str) or not (takes_any or set(unshown) <= parameters.keys()):
        raise TypeError(f"unshown must be a list of the function's parameters: {', '.join(parameters)}.")


def is_async(function: Callable[..., Any]) -> bool:
    inner = inspect.unwrap(function, stop=inspect.iscoroutinefunction)
    return inspect.iscoroutinefunction(inner) or inspect.iscoroutinefunction(type(inner).__call__)


def _annotations(function: Callable[..., Any]) -> dict[str, Any]:
    try:
        return get_type_hints(function)
    except (NameError, TypeError):
        return {}
