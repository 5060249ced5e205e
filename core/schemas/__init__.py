"""JSON Schema over exact numbers. It fetches nothing, and no schema or value can hang it."""

from typing import Any

from core.errors import Fault
from core.schemas import pool
from core.schemas.wording import MESSAGES, example_for, main_alternatives

__all__ = ["MESSAGES", "check_ahead", "example_for", "faults", "faults_in_schema", "main_alternatives"]


def faults_in_schema(schema: Any) -> list[Fault]:
    return pool.check(schema)


def check_ahead(value: Any, schema: Any) -> None:
    """Call this before taking a lock. The answer is remembered, so `faults` is then quick under the lock."""
    if schema:
        faults(value, schema)


def faults(value: Any, schema: Any) -> list[Fault]:
    """Where the value departs from the schema. A schema that cannot be applied is a fault too."""
    return [] if schema is True else pool.check(schema, value)
