"""What JSON Schemas say about one field, for the edit form. `core.schemas` enforces them."""

from collections.abc import Sequence
from typing import Any

from core import schemas
from core.errors import Path

Rules = dict[str, Any]
MAX_REFERENCES = 3  # The longest chain of $ref. An agent's schema can refer to itself.
MAX_PARTS = 4
MAX_DEPTH = 8


def rules_for(all_schemas: Sequence[Any], path: Path) -> Rules:
    """Where the schemas disagree, the first one wins."""
    merged: Rules = {}
    for root in reversed(all_schemas) if len(path) <= MAX_DEPTH else ():
        rules = _flattened(root, root)
        for part in path:
            rules = _flattened(_child(rules, part), root)
        merged = _merged(merged, rules)
    return merged


def hint(rules: Rules) -> str:
    example = schemas.example_for(rules)
    implied = ("pattern", "minLength", "maxLength") if example else ()
    keywords = [each for each in schemas.MESSAGES if each in rules and each not in implied]
    limits = [schemas.MESSAGES[keyword].format(rules[keyword]) for keyword in keywords]
    return " ".join(filter(None, [rules.get("title"), rules.get("description"), example, *limits]))


def _child(rules: Rules, part: str | int) -> Any:
    if isinstance(part, str):
        return rules.get("properties", {}).get(part, rules.get("additionalProperties"))
    first = rules.get("prefixItems", [])
    return first[part] if part < len(first) else rules.get("items")


def _flattened(schema: Any, root: Any, depth: int = 0) -> Rules:
    """Merge in the schema's $ref and allOf.

    Also merge an anyOf that has one real choice, as in "a number or null".
    """
    if not isinstance(schema, dict) or depth > MAX_REFERENCES:
        return {}
    choices = schemas.main_alternatives(schema.get("anyOf") or schema.get("oneOf") or [])
    parts = [
        _target(schema.get("$ref"), root),
        *(choices if len(choices) == 1 else []),
        *schema.get("allOf", []),
    ]
    rules: Rules = {}
    for part in parts[:MAX_PARTS]:
        rules = _merged(rules, _flattened(part, root, depth + 1))
    return _merged(rules, schema)


def _merged(rules: Rules, more: Rules) -> Rules:
    both = "properties" in rules and "properties" in more
    return rules | more | ({"properties": rules["properties"] | more["properties"]} if both else {})


def _target(reference: Any, root: Any) -> Any:
    if not isinstance(reference, str):
        return None
    for part in reference.split("/")[1:]:
        root = root.get(part) if isinstance(root, dict) else None
    return root
