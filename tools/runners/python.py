import asyncio
import inspect
import logging
import pkgutil
import re
from collections.abc import Awaitable
from typing import Any

from rest_framework import serializers

from core.outbound import Refused, Unclear
from core.validation import Text
from secondkey import failures, values
from secondkey_server import imports
from tools.runners.base import Invocation, as_result

logger = logging.getLogger(__name__)

DEMO = "config.demo.functions"  # The only module of the server that a configuration file names.


class Target(Text):
    def to_internal_value(self, data: Any) -> str:
        target = super().to_internal_value(data)
        if not re.fullmatch(r"[\w.]+:[\w.]+", target):
            raise serializers.ValidationError('Expected "package.module:function".')
        return target


def run(target: str, invocation: Invocation) -> Any:
    return as_result(call(target, invocation.input, idempotency_key=invocation.key))


def call(target: str, input: dict[str, Any], **offered: Any) -> Any:
    """What the function returns. It gets each of `offered` only if it has a parameter of that name."""
    try:
        function = pkgutil.resolve_name(_full_name(target))
        extra = {name: offered[name] for name in inspect.signature(function).parameters if name in offered}
    except (Exception, SystemExit) as error:
        raise Refused(f"The worker cannot load {target}: {error}") from None
    try:
        result = function(values.plain(input), **extra)
        if inspect.isawaitable(result):
            result = asyncio.run(_awaited(result))
    except BaseException as error:
        logger.warning("%s raised an error.", target, exc_info=True)
        # The SDK judges an exception in an agent's own process in the same way.
        status, report = failures.report_of(error)
        raise (Unclear if status == "unknown" else Refused)(report["error"]) from None
    if inspect.isgenerator(result) or inspect.isasyncgen(result):
        # None of a generator function's code has run. Any other function may have done part of its work.
        inner = inspect.unwrap(function)
        never_ran = inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner)
        raise (Refused if never_ran else Unclear)(
            f"{target} gave a generator, which the worker does not run. Return a list."
        )
    return result


def _full_name(target: str) -> str:
    module, _, function = target.partition(":")
    return target if module == DEMO else f"{imports.user_name(module)}:{function}"


async def _awaited(result: Awaitable[Any]) -> Any:
    return await result
