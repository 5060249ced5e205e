import asyncio
import inspect
import logging
import pkgutil
import re
from typing import Any

from rest_framework import serializers

from core.outbound import Refused, Unclear
from core.validation import Text
from secondkey import failures, values
from tools.runners.base import Call, as_result

logger = logging.getLogger(__name__)


class Target(Text):
    def to_internal_value(self, data: Any) -> str:
        target = super().to_internal_value(data)
        if not re.fullmatch(r"[\w.]+:[\w.]+", target):
            raise serializers.ValidationError('Expected "package.module:function".')
        return target


def run(target: str, call: Call) -> Any:
    try:
        function = pkgutil.resolve_name(target)
        extra = (
            {"idempotency_key": call.key}
            if "idempotency_key" in inspect.signature(function).parameters
            else {}
        )
    except Exception as error:
        raise Refused(f"The worker cannot load {target}: {error}") from None
    try:
        result = function(values.plain(call.input), **extra)
        if inspect.iscoroutine(result):
            result = asyncio.run(result)
    except BaseException as error:
        logger.warning("%s raised an error.", target, exc_info=True)
        # The same errors count as hiding the outcome here as in an agent's own process.
        status, report = failures.report_of(error)
        raise (Unclear if status == "unknown" else Refused)(report["error"]) from None
    return as_result(result)
