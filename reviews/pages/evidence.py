"""Evidence for the reviewer that does not come from the agent: related calls, its record, and diffs."""

import difflib
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from django.db.models import Q

from accounts.models import User
from core import exactjson
from core.errors import dotted
from core.templatetags.payloads import MAX_CHANGES
from reviews.models import Execution, Review, State
from reviews.templatetags.summaries import summary_for

RECENT = 100
STARTED = [Execution.CLAIMED, Execution.SUCCEEDED, Execution.UNKNOWN]
MAX_DIFF_LINES = 2000
MAX_DIFFS = 20
MAX_DIFF_CHARS = 400_000
MAX_FIELDS = 10_000
PAIRS = [("old", "new"), ("before", "after"), ("original", "updated"), ("current", "proposed")]


class Diff(NamedTuple):
    title: str
    lines: list[tuple[str, str]]  # A kind (same, removed, added) and a line.


def about_the_same_thing(review: Review, reader: User) -> list[Review]:
    if not review.identity:
        return []
    others = Review.objects.for_listing().about_the_same_thing(review)
    # List what ran or was rejected first. Otherwise a few cancelled duplicates would push it off the page.
    weighty = Q(execution__in=STARTED) | Q(state=State.REJECTED, decided_by_kind="person")
    shown = [
        each for match in (weighty, ~weighty) for each in others.filter(match).order_by("-created_at")[:3]
    ]
    # Any reviewer may know that a similar call ran. Only those who may see that review get its summary.
    readable = set(
        Review.objects.visible_to(reader)
        .filter(pk__in=[each.pk for each in shown])
        .values_list("pk", flat=True)
    )
    for each in shown:
        each.summary = summary_for(each, reader) if each.pk in readable else ""
    return shown


def record_of_agent(review: Review) -> list[tuple[str, int]]:
    """Count how this agent's latest calls to this tool ended."""
    if not (review.traits.is_from_agent and review.agent_id):
        return []
    latest = Review.objects.filter(agent=review.agent_id).exclude(pk=review.pk).order_by("-created_at")
    rows = latest.values_list("tool", "state", "was_edited", "decided_by_kind", "execution")[: 10 * RECENT]
    fates: Counter[str] = Counter()
    for _, state, was_edited, decider, execution in [row for row in rows if row[0] == review.tool][:RECENT]:
        by_policy: dict[str, str] = {
            State.APPROVED: "approved automatically",
            State.REJECTED: "refused by policy",
        }
        fate = "edited" if state == State.APPROVED and was_edited else state
        fates[fate if decider == "person" else by_policy.get(state, state)] += 1
        if execution in (Execution.FAILED, Execution.UNKNOWN):
            fates["then failed" if execution == Execution.FAILED else "with an unknown outcome"] += 1
    return fates.most_common()


def changes_between(before: Any, after: Any) -> list[dict[str, Any]]:
    """One more than a page lists, so that it can say that there are more."""
    changes = islice(exactjson.differences(before, after), MAX_CHANGES + 1)
    return [change | {"path": change["path"][:500]} for change in changes]


def diffs_in(arguments: Any) -> Iterator[Diff]:
    """Yield a diff for each pair of fields such as old_text and new_text."""
    texts = {
        path: value
        for path, value in islice(exactjson.leaves(arguments), MAX_FIELDS)
        if isinstance(value, str)
    }
    pairs = [
        (path, twin)
        for path in texts
        for old, new in PAIRS
        if old in str(path[-1]) and (twin := (*path[:-1], str(path[-1]).replace(old, new, 1))) in texts
    ]
    lines_left, chars_left = 2 * MAX_DIFF_LINES, MAX_DIFF_CHARS
    for path, twin in pairs[:MAX_DIFFS]:
        title, old, new = f"{dotted(path)} → {dotted(twin)}", texts[path], texts[twin]
        lines, chars = old.count("\n") + new.count("\n") + 2, len(title) + len(old) + len(new)
        if lines <= min(lines_left, MAX_DIFF_LINES) and chars <= chars_left:
            lines_left, chars_left = lines_left - lines, chars_left - chars
            yield Diff(title, list(diff_lines(old.split("\n"), new.split("\n"))))


def diff_lines(before: list[str], after: list[str]) -> Iterator[tuple[str, str]]:
    for tag, a, b, c, d in difflib.SequenceMatcher(None, before, after).get_opcodes():
        yield from (("same" if tag == "equal" else "removed", line) for line in before[a:b])
        yield from (("added", line) for line in after[c:d] if tag != "equal")
