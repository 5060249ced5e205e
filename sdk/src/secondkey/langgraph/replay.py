"""Seeing what a resumed node passes to `interrupt()`, so that a yes for one value is not used for another.

LangGraph has no hook for this: `interrupt()` ignores its value once it has an answer. So this wraps the
counter that `interrupt()` calls first, and reads the value from the caller's frame. It does nothing outside
`Approvals`. If a later LangGraph bypasses it, such outcomes are reported as `unknown`.
"""

import dataclasses
import functools
import inspect
from typing import Any

from langgraph import types
from langgraph.pregel import _algo

from secondkey.langgraph import nodes


@functools.cache
def install() -> None:
    original = getattr(_algo, "_scratchpad", None)
    if original is None or not hasattr(types, "_interrupt_id"):
        return
    signature = inspect.signature(original)

    @functools.wraps(original)
    def scratchpad(*args: Any, **kwargs: Any) -> Any:
        pad, claims = original(*args, **kwargs), nodes.current.get()
        if not (claims and pad.resume):
            return pad
        namespace = signature.bind(*args, **kwargs).arguments.get("task_checkpoint_ns")
        return _watched(pad, namespace, claims) if namespace else pad

    _algo._scratchpad = scratchpad


def _watched(pad: Any, namespace: str, claims: nodes.NodeClaims) -> Any:
    def count() -> int:
        index: int = pad.interrupt_counter()
        frame = inspect.currentframe()
        caller = frame.f_back if frame else None
        if caller and caller.f_code is types.interrupt.__code__ and index < len(pad.resume):
            interrupt_id = types._interrupt_id(namespace, index)
            pad.resume[index] = claims.checked(interrupt_id, caller.f_locals["value"], pad.resume[index])
        return index

    return dataclasses.replace(pad, interrupt_counter=count)
