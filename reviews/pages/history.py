"""A review's audit trail, in words."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from audit.actors import SYSTEM
from audit.models import Event
from reviews import quorum
from reviews.models import Review, VoidReason
from reviews.pages.evidence import changes_between
from tools import secrets

BY_SOMEONE = {
    "review.created": "proposed this",
    "review.edited": "edited it",
    "review.refreshed": "fetched the facts again, and they had changed",
    "review.voted": "voted to approve",
    "review.approved": "approved it",
    "review.rejected": "rejected it",
    "review.cancelled": "cancelled it",
    "review.undone": "took the approval back",
    "review.postponed": "moved the deadline, after a restore",
    "review.passed": "passed it to",
    "review.revealed": "revealed its secret fields",
    "review.message": "wrote a message",
    "review.erased": "erased its content",
    "review.claimed": "started the action",
    "review.succeeded": "reported that it succeeded",
    "review.failed": "reported that it failed",
    "review.disputed": "contradicted the recorded outcome",
    "review.unknown": "could not tell whether it happened",
}
JUDGED_AGAIN = {"review.tightened", "review.redirected"}
TIGHTENED_BY_FACTS = "The facts have changed, so its approval is stricter"
SPEAKERS = {
    "command": "The {}",
    "rule": "The rule “{}”",
    "grant": "A grant from {}",
    "memory": "The earlier no from {}",
}
BY_THE_SERVER = {
    "review.expired": "The deadline passed, and it expired",
    "review.escalated": "The deadline passed, and it was escalated",
    "review.held": "The votes so far now suffice, and can be taken back for a moment",
    "review.reopened": "The votes no longer suffice, so it waits again",
    "review.claimed": "The server acted on the approval",
    "review.result_held": "The call was made, and a person must release what came back",
    "review.succeeded": "It succeeded",
    "review.failed": "It failed",
    "review.tightened": "The rules have changed, so its approval is stricter",
    "review.redirected": "The tool has changed, so earlier votes no longer count",
    "review.voided": "The approval became void",
    "review.unknown": "Nothing says whether it happened",
}


class Entry(NamedTuple):
    event: Event
    who: str
    what: str
    changes: list[dict[str, Any]]
    note: str


def history_of(review: Review, *, with_notes: bool) -> Iterator[Entry]:
    edits = {edit.version: edit.arguments for edit in review.edits.all()}
    arguments = review.proposed_arguments
    votes = {(str(vote.voter_id), vote.version, vote.decision): vote for vote in review.votes.all()}
    counted = quorum.counted_votes(review) if review.is_pending else quorum.standing_votes(review)
    deeds = {**BY_SOMEONE, **review.traits.deeds}
    for event in Event.objects.about(review):
        if event.type in review.traits.hidden_events:
            continue
        if event.actor_kind == SYSTEM.kind and event.type in BY_THE_SERVER:
            is_by_facts = event.data.get("cause") == VoidReason.FACTS_CHANGED
            said = TIGHTENED_BY_FACTS if is_by_facts else BY_THE_SERVER[event.type]
            yield Entry(event, "", said + _details(event), [], "")
            continue
        version, changes = event.data.get("version"), []
        if event.type == "review.edited":
            changes, arguments = _changes(review, arguments, edits[version]), edits[version]
        vote = votes.get((event.actor_id, version, event.data.get("decision")))
        who = SPEAKERS.get(event.actor_kind, "{}").format(event.actor_name)
        where = f" in {event.data['via'].capitalize()}" if "via" in event.data else ""
        what = deeds.get(event.type, event.type) + where + _details(event)
        what = f"requested changes{where}" if event.data.get("decision") == "request_changes" else what
        if event.type == "review.voted" and vote not in counted:
            what += ". That vote no longer counts"
        yield Entry(event, who, what, changes, vote.internal_note if vote and with_notes else "")


def _details(event: Event) -> str:
    match event.data:
        case {"to": receiver}:
            return f" {receiver}"
        case {"in_place_of": holders}:
            return f", in place of {' and '.join(holders)}"
        case {"approved_by": [*others, _]} if others:
            return f", together with {' and '.join(others)}"
        case {"void_reason": reason}:
            return f", since {VoidReason(reason).label}"
        case {"votes_void": True}:
            return ". Earlier votes no longer count"
        case {"votes_withdrawn": voters}:
            return f". The vote of {' and '.join(voters)} no longer counts"
        case {"approvers": approvers} if event.type != "review.created":
            return ". It needs " + " and ".join(f"{count} of {role}" for role, count in approvers.items())
    return ""


def _changes(review: Review, before: Any, after: Any) -> list[dict[str, Any]]:
    fields = review.secret_fields or []
    return changes_between(secrets.masked_beside(before, after, fields), secrets.masked(after, fields))
