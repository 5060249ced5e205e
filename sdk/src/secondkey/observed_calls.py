"""What is reported of an observed function's call. Nothing here changes or uses up an argument."""

import dis
import inspect
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from secondkey import values
from secondkey.signatures import Signature


def arguments_of(
    signature: Signature, args: tuple[Any, ...], kwargs: dict[str, Any], unshown: Collection[str]
) -> dict[str, Any]:
    """By name, validated and with defaults, as policy would see them in a proposal."""
    bound = signature.signature.bind(*args, **kwargs)
    passed = signature.by_name(bound).keys()
    bound.apply_defaults()
    receiver = [name for name in list(signature.parameters)[:1] if name in ("self", "cls")]
    given = {
        name: value for name, value in signature.by_name(bound).items() if name not in (*unshown, *receiver)
    }
    for name, value in given.items():
        if not (declaration := signature.declared.get(name, signature.extra)):
            continue
        with suppress(Exception):  # Then it is reported as it was given.
            if name in passed:
                values.to_json(value, name)  # It raises for a stream, which validating could use up.
                given[name] = declaration.validated(value, name)
            elif isinstance(value, type(declaration.field)):
                given[name] = declaration.field.get_default(call_default_factory=True, validated_data=given)
    return given


def is_stub(function: Callable[..., Any]) -> bool:
    """Whether its body is empty or only raises NotImplementedError, so that running it would do nothing."""
    if not inspect.isfunction(inner := inspect.unwrap(function)):
        return False
    steps = dis.get_instructions(inner)
    used = [each.argval for each in steps if each.opname.startswith("LOAD") or each.opname == "RETURN_CONST"]
    return used[:1] == ["NotImplementedError"] or all(each is None or each is ... for each in used)
