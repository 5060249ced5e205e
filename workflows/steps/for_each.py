"""The keys that run a step once for each item of a list. Calls and sub-workflows share them."""

from collections.abc import Iterator
from typing import Any

from core import placeholders
from core.errors import Fault, Invalid
from workflows.language.graph import Spec
from workflows.steps.base import Values

MAX_ITEMS = 10_000
MAX_NESTED_ITEMS = 100_000  # In all the lists inside one list.
DEFAULT_MAX_PARALLEL = 10
NAMES = ("item", "index")  # What the step's other keys can read, in place of any step of that name.
PROPERTIES: dict[str, Any] = {
    "for_each": {
        "type": ["string", "array"],
        "maxItems": MAX_ITEMS,
        "description": "A list, or one placeholder that gives one. The step reads {{item}} and {{index}}.",
    },
    "max_parallel": {"type": "integer", "minimum": 1, "maximum": MAX_ITEMS},
    "stop_on_failure": {"type": "boolean", "description": "One item that does not succeed stops the rest."},
}


def check(spec: Spec) -> Iterator[Fault]:
    if "for_each" not in spec:
        for key in sorted(PROPERTIES.keys() & spec.keys()):
            yield Fault(key, "This goes with for_each.", "Add for_each, or remove it.")
    elif isinstance(spec["for_each"], str) and not placeholders.PLACEHOLDER.fullmatch(spec["for_each"]):
        yield Fault("for_each", "Expected a list, or one placeholder.", 'For example: "{{fetch.invoices}}".')


def own_names(spec: Spec) -> tuple[str, ...]:
    return NAMES if "for_each" in spec else ()


def max_parallel(spec: Spec) -> int:
    return int(spec.get("max_parallel", DEFAULT_MAX_PARALLEL))


def items(spec: Spec, values: Values) -> list[Any]:
    listed = placeholders.render(spec["for_each"], values)
    if not isinstance(listed, list):
        raise Invalid(f"for_each needs a list, and {spec['for_each']} is not one.")
    if len(listed) > MAX_ITEMS:
        raise Invalid(f"The list has {len(listed):,} items, which is more than the limit of {MAX_ITEMS:,}.")
    return listed


def in_words(spec: Spec) -> str:
    """To be appended to a step's description."""
    if "for_each" not in spec:
        return ""
    named = isinstance(spec["for_each"], str) and placeholders.PLACEHOLDER.fullmatch(spec["for_each"])
    return f" for each of {named[1].removeprefix('workflow.input.')}" if named else " for each item of a list"
