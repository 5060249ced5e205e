"""A function call as named arguments, and approved arguments as a function call."""

import inspect
from collections.abc import Callable, Collection
from typing import Any

from secondkey import values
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

    def approved(self, arguments: dict[str, Any]) -> inspect.BoundArguments:
        """Built from the server's copy, so that nothing the caller changed while waiting can run."""
        try:
            if hidden := arguments.keys() & self.unshown.keys():
                raise TypeError(f"{hidden.pop()!r} cannot be edited")
            named = {name: values.restore(value, self.given.get(name)) for name, value in arguments.items()}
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
