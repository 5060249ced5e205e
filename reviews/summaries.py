"""A review's one-line summary, for lists and mail."""

from typing import Any

from core import display, placeholders
from reviews.models import Review
from tools import secrets
from tools.models import Tool


def summary_of_call(review: Review, tool: Tool | None, *, title: str = "") -> str:
    """Anyone who may see the review reads this, so it has no facts."""
    shown = secrets.masked(review.arguments, review.secret_fields or [])
    if not (tool and tool.summary) or _reads_facts(tool):
        return summarise(title or review.tool, shown)
    return _filled(tool, shown)


def with_facts(review: Review, tool: Tool | None) -> str | None:
    """The summary for those who may read facts, if the tool's summary has any."""
    if not (tool and _reads_facts(tool)):
        return None
    fields, known = review.secret_fields or [], {"facts": review.facts}
    hidden = review.secrets | secrets.values_in(known, fields)
    facts = secrets.scrubbed(secrets.masked(known, fields)["facts"], hidden)
    return _filled(tool, secrets.masked(review.arguments, fields) | {"facts": facts})


def _reads_facts(tool: Tool) -> bool:
    return bool(tool.facts) and any(
        each.parts[0] == "facts" for each in placeholders.references(tool.summary)
    )


def _filled(tool: Tool, values: dict[str, Any]) -> str:
    # Beside {{facts.order.paid}}, people write {{args.amount}}, as they do in a rule.
    if tool.facts and "args" not in (tool.schema or {}).get("properties", {}):
        values = values | {"args": values}
    pieces = [
        piece
        if isinstance(piece, str)
        else _short(placeholders.render(str(piece), values, missing=lambda _: "(missing)"))
        for piece in placeholders.split(tool.summary)
    ]
    return display.one_line("".join(pieces), 300)


def summarise(title: str, arguments: Any) -> str:
    """Such as `refund: order_id A-17, amount 120`."""
    if isinstance(arguments, dict):
        arguments = {name: _in_one_line(value) for name, value in arguments.items()}
    fields, _ = display.excerpt(arguments, rows=5, width=40)
    listed = ", ".join(f"{name} {value}".lstrip() for name, value in fields[:4]) + (
        ", …" if len(fields) > 4 else ""
    )
    return display.one_line(f"{title}{'' if title.endswith('?') else ':'} {listed}" if listed else title, 200)


def _in_one_line(value: Any) -> Any:
    lines = value.count("\n") + 1 if isinstance(value, str) else 1
    return f"({lines} lines)" if lines > 2 else value


def _short(value: Any) -> str:
    # One long value must not push the others out of the line.
    return display.glimpse(display.as_text(value), 60)
