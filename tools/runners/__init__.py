"""Calling a registered agent or tool. Each module here is one kind of `runs`, or one built-in tool."""

from typing import Any

from rest_framework import serializers

from accounts.models import Runnable
from core import exactjson
from core.validation import Strict
from core.variables import ENV_PREFIX
from tools.runners import http, llm, python
from tools.runners.base import Invocation


class Runs(Strict):
    http = http.Settings(required=False)
    python = python.Target(required=False)
    llm = llm.Settings(required=False)

    def validate(self, runs: dict[str, Any]) -> dict[str, Any]:
        if len(runs) != 1:
            raise serializers.ValidationError("Give exactly one of http, python and llm.")
        return runs


def run(target: Runnable, call: Invocation) -> Any:
    """The result, or a CallError. It may block past `call.timeout`; see `calls.making`."""
    match target.runs:
        case {"http": settings}:
            return http.run(settings, call, secret=target.signing_secret)
        case {"llm": settings}:
            return llm.run(settings, call)
    return python.run(target.runs["python"], call)


def is_idempotent(target: Runnable) -> bool:
    """A call to a model is always idempotent, since it changes nothing."""
    return target.idempotent or "llm" in target.runs


def needs_configuration_file(runs: Any) -> bool:
    """Whether only the configuration file may set it, because it runs code or reads the environment."""
    from_environment = (
        isinstance(leaf, str) and leaf.startswith(ENV_PREFIX) for _, leaf in exactjson.leaves(runs)
    )
    return bool(runs) and ("python" in runs or any(from_environment))
