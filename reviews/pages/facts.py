"""A review's facts as its page shows them. The caller has checked `may_read_facts`, and masked the review."""

from datetime import datetime
from typing import Any, NamedTuple

from reviews.models import Review
from reviews.pages.evidence import changes_between
from tools.facts import watching
from tools.registry import tool_named

NOT_FETCHED = "The tool declared it after this call was proposed."


class Fact(NamedTuple):
    name: str
    source: str
    value: Any
    error: str
    is_watched: bool
    watched_paths: list[tuple[str, bool]]  # Each with whether the value has it. Empty means all of it.


class Panel(NamedTuple):
    facts: list[Fact]
    fetched_at: datetime | None
    since_earlier: list[dict[str, Any]]
    voiding: list[dict[str, Any]]
    can_be_fetched: bool


def panel_of(review: Review) -> Panel | None:
    tool = tool_named(review.tool) if review.traits.is_call else None
    declared, values = (tool and tool.facts) or {}, review.facts or {}
    names = [*(review.fact_sources or {}), *(declared if review.is_pending else [])]
    if review.purged_at or not names:
        return None
    watched, facts = watching.names(tool, values), []
    for name in dict.fromkeys(names):
        error = "" if name in values else (review.fact_errors or {}).get(name, NOT_FETCHED)
        paths = watching.paths(tool, name, values) if tool and name in watched else []
        source = (review.fact_sources or {}).get(name, "")
        facts.append(Fact(name, source, readable(values.get(name)), error, name in watched, paths))
    return Panel(
        facts,
        review.facts_fetched_at,
        _changes(review.earlier_facts, values),
        _changes(values, review.later_facts),
        bool(declared),
    )


def readable(value: Any) -> Any:
    """A query's one row stands both at the top of its result and under `rows`. Once is enough to read."""
    match value:
        case {"rows": [dict() as row], "row_count": 1} if value.keys() - row.keys() <= {"rows", "row_count"}:
            return row
    return value


def _changes(before: Any, after: Any) -> list[dict[str, Any]]:
    if before is None or after is None:
        return []
    return changes_between(*({name: readable(each[name]) for name in each} for each in (before, after)))
