"""A review's audit trail, in words."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from audit.actors import SYSTEM
from audit.models import Event
from core import exactjson
from reviews.models import Kind, Review
from tools import secrets

BY_SOMEONE = {
    "review.created": "proposed this",
    "review.edited": "edited it",
    "review.voted": "voted to approve",
    "review.approved": "approved it",
    "review.rejected": "rejected it",
    "review.cancelled": "cancelled it",
    "review.undone": "took the approval back",
    "review.postponed": "moved the deadline, after a restore",
    "review.passed": "passed it to",
    "review.revealed": "revealed its secret fields",
    "review.message": "wrote a message",
    "review.claimed": "started the action",
    "review.succeeded": "reported that it succeeded",
    "review.failed": "reported that it failed",
    "review.disputed": "contradicted the recorded outcome",
    "review.unknown": "could not tell whether it happened",
}
SPEAKERS = {"rule": "The rule “{}”", "grant": "A grant from {}", "memory": "The earlier no from {}"}
BY_TIME = {
    "review.expired": "The deadline passed, and it expired",
    "review.escalated": "The deadline passed, and it was escalated",
    "review.held": "The votes so far now suffice, and can be taken back for a moment",
    "review.reopened": "The votes no longer suffice, so it waits again",
    "review.claimed": "The server acted on the approval",
    "review.succeeded": "It succeeded",
    "review.failed": "It failed",
    "review.voided": "The approval was not used in time, and is void",
    "review.unknown": "Nothing says whether it happened",
}


class Entry(NamedTuple):
    event: Event
    who: str
    what: str
    changes: list[dict[str, Any]]
    note: str


def history_of(review: Review, *, with_notes: bool) -> Iterator[Entry]:
    versions = {1: review.proposed_arguments} | {edit.version: edit.arguments for edit in review.edits.all()}
    votes = review.votes.all() if with_notes else []
    notes = {(str(vote.voter_id), vote.version, vote.decision): vote.internal_note for vote in votes}
    for event in Event.objects.about(review):
        if review.kind == Kind.SUBMISSION and event.type in ("review.claimed", "review.succeeded"):
            continue
        if event.actor_kind == SYSTEM.kind and event.type in BY_TIME:
            yield Entry(event, "", BY_TIME[event.type], [], "")
            continue
        version = event.data.get("version")
        edited = event.type == "review.edited"
        changes = _changes(review, versions[version - 1], versions[version]) if edited else []
        note = notes.get((event.actor_id, version, event.data.get("decision")), "")
        who = SPEAKERS.get(event.actor_kind, "{}").format(event.actor_name)
        what = f"{BY_SOMEONE.get(event.type, event.type)} {event.data.get('to', '')}".rstrip()
        what = "requested changes" if event.data.get("decision") == "request_changes" else what
        yield Entry(event, who, what, changes, note)


def _changes(review: Review, before: Any, after: Any) -> list[dict[str, Any]]:
    fields = review.secret_fields or []
    return list(
        exactjson.differences(secrets.masked_beside(before, after, fields), secrets.masked(after, fields))
    )
