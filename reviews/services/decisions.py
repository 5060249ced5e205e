"""Voting on a review, editing it, and cancelling it."""

from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID

from django.utils import timezone

from accounts.models import Caller, User
from audit.actors import Actor
from core import exactjson, lookups, wakeups
from core.errors import Forbidden, Invalid, suggest
from core.validation import check_length
from reviews import access, quorum, routing, rows, subjects
from reviews.models import Execution, Review, State, Vote
from reviews.options import Option
from reviews.services import edits, grants, thread
from reviews.services.changes import already_decided, approve_by_votes, conclude, conflict, save
from reviews.services.locking import locked
from tools import secrets


@dataclass(frozen=True, kw_only=True)
class Ballot:
    decision: str
    payload_hash: str | None  # None means the first version, as the agent proposed it.
    reason: str = ""
    internal_note: str = ""
    arguments: dict[str, Any] | None = None
    answer: Any = None
    allow_retry: bool = False
    auto_approve: str = ""
    via: str | None = None  # The chat in which it was cast, such as "slack".


@lookups.retrying
def decide(review_id: UUID, ballot: Ballot, *, actor: User) -> Review:
    """Cast one person's vote. If that is enough, the review is decided."""
    check_length("reason", ballot.reason)
    check_length("internal_note", ballot.internal_note)
    if ballot.arguments is not None:
        edits.check_ahead(review_id, ballot.arguments, actor=actor)
    with locked(review_id, seen_by=actor) as review:
        if refusal := access.vote_refusal(review, actor):
            raise refusal
        if review.is_pending and review.traits.is_from_agent:
            wakeups.hub.wake_early(review.pk)
        option = _chosen_option(review, ballot)
        ballot = replace(
            ballot,
            reason=secrets.scrubbed(ballot.reason, review.secrets),
            arguments=secrets.restored(ballot.arguments, review.arguments, review.secret_fields or []),
        )
        if _is_repeat(review, ballot, actor):
            return review
        if not review.is_pending:
            raise already_decided(review)
        if review.release_at and option.outcome != "reject":
            raise conflict(review, "It has its approval, which takes effect in a moment.", "releasing")
        if not _was_shown(review, ballot):
            detail = "The review has changed since you read it. Read it again, then decide."
            raise conflict(review, detail, "stale_payload")
        shown, has_seen_facts = review.payload_hash, True
        if ballot.arguments is not None and _is_edit(review, ballot):
            if option.outcome != "approve":
                raise Invalid.at("arguments", "Only an approval can carry an edit.")
            has_seen_facts = edits.apply(review, ballot.arguments, actor=actor)
        _check_chat_is_allowed(review, ballot)  # After the edit, which can bring it under another rule.
        if not has_seen_facts:
            about = {"version": review.version, "payload_hash": review.payload_hash}
            save(review, "review.refreshed", actor=actor.actor, votes_void=True, **about)
        elif option.outcome == "ask":
            thread.ask(review, ballot.reason, actor=actor)
        else:
            _vote(review, ballot, option, shown, actor)
        if ballot.auto_approve and has_seen_facts:
            grants.give_with_vote(review, ballot.auto_approve, actor=actor)
        if review.is_pending and shown != review.payload_hash:
            routing.notify_approvers(review)
        if not review.is_pending and review.traits.is_from_agent:
            wakeups.announce(review.pk, row=review)  # Its agent is probably waiting for it.
    if not has_seen_facts:
        detail = "Your edit is saved, but not your approval: the facts have changed. Read them, then decide."
        raise conflict(review, detail, "facts_changed")
    return review


def undo(review_id: UUID, *, actor: User, via: str | None = None) -> Review:
    """Take back an approval that has not taken effect. An edit that came with it stays.

    That is during the undo window, or while the review waits for other approvers.
    """
    with locked(review_id, seen_by=actor) as review:
        if not review.is_pending:
            raise already_decided(review)
        if not (vote := quorum.approval_by(actor, review)):
            raise conflict(review, "You have no approval here that can be taken back.", "nothing_to_undo")
        grants.revoke_given_with(review, actor=actor)
        vote.delete()
        if review.release_at:
            review.take_back()
        else:
            review.require_a_person()
        save(review, "review.undone", actor=actor.actor, via=via)
        routing.notify_approvers(review, again=True)
    return review


def cancel(review_id: UUID, *, actor: Caller, reason: str = "") -> Review:
    """Withdraw a pending review, or an approval that nobody has claimed."""
    check_length("reason", reason)
    with locked(review_id, seen_by=actor) as review:
        access.check_takes_part(review, actor)
        if review.state == State.CANCELLED:
            return review
        if review.state in (State.REJECTED, State.EXPIRED):
            raise already_decided(review)
        if review.execution == Execution.VOID:
            raise conflict(review, "This approval is void already.", "approval_void")
        if review.execution != Execution.UNCLAIMED:
            raise conflict(review, "It is too late: the action has been claimed.", "already_claimed")
        reason = secrets.scrubbed(reason, review.secrets)
        review.cancel(actor.actor, reason=reason)
        conclude(review, "review.cancelled", actor=actor.actor, reason=reason)
    return review


def withdraw(review: Review, *, actor: Actor, reason: str) -> None:
    """Cancel without a permission check, unless it was claimed. The caller holds the subject's lock."""
    if review.execution == Execution.UNCLAIMED:
        review.cancel(actor, reason=reason)
        save(review, "review.cancelled", actor=actor, reason=reason)


def _chosen_option(review: Review, ballot: Ballot) -> Option:
    subject = subjects.of(review)
    options = {option.value: option for option in subject.options(review)}
    if ballot.decision not in options:
        raise Invalid.at("decision", f"Not one of this review's options. {suggest(ballot.decision, options)}")
    option = options[ballot.decision]
    if option.needs_reason and not ballot.reason.strip():
        raise Invalid.at("reason", f'"{option.label}" needs a reason.', code="reason_required")
    subject.check_answer(review, option, ballot.answer)
    if ballot.auto_approve and option.outcome != "approve":
        raise Invalid.at("auto_approve", "Only an approval can cover the calls after it.")
    return option


def _check_chat_is_allowed(review: Review, ballot: Ballot) -> None:
    if ballot.via and review.admin_only:
        raise Forbidden("This can be decided only on its page in Secondkey.", code="admin_only")


def _was_shown(review: Review, ballot: Ballot) -> bool:
    return review.version == 1 if ballot.payload_hash is None else ballot.payload_hash == review.payload_hash


def _is_edit(review: Review, ballot: Ballot) -> bool:
    return ballot.arguments is not None and not exactjson.same(ballot.arguments, review.arguments)


def _is_repeat(review: Review, ballot: Ballot, person: User) -> bool:
    """Whether this ballot repeats a vote, as after a lost reply.

    A repeated edit still quotes the hash from before the edit.
    """
    vote = next((each for each in _votes_by(person, review) if each.decision == ballot.decision), None)
    if (
        vote is None
        or vote.void
        or _is_edit(review, ballot)
        or not exactjson.same(ballot.answer, review.answer)
    ):
        return False
    stands = review.is_pending or review.state == (State.APPROVED if vote.approves else State.REJECTED)
    resends_edit = ballot.arguments is not None and ballot.payload_hash in (vote.payload_hash, None)
    return stands and (resends_edit or _was_shown(review, ballot))


def _votes_by(person: User, review: Review) -> list[Vote]:
    votes = [] if review.is_untouched else rows.votes_on(review.pk, review.version)
    return [vote for vote in votes if vote.voter_id == person.pk]


def _vote(review: Review, ballot: Ballot, option: Option, shown: str, person: User) -> None:
    approves = option.outcome == "approve"
    in_place_of = sorted(access.stands_in_for(review, person), key=str)
    first = Vote(review=review, voter=person, version=review.version, approves=approves)
    vote = next((each for each in _votes_by(person, review) if each.approves == approves), first)
    vote.decision, vote.reason, vote.created_at = option.value, ballot.reason, timezone.now()
    vote.payload_hash, vote.internal_note, vote.void = shown, ballot.internal_note, False
    vote.in_place_of = [holder.pk for holder in in_place_of] or None
    vote.via = ballot.via
    vote.save_later()
    if review.is_untouched:
        review.listed_votes, review.listed_messages = [vote], []  # Saves the reply two queries.
    said = {"decision": option.value, "reason": ballot.reason}
    about = {"version": review.version, "payload_hash": review.payload_hash, "via": ballot.via, **said}
    if not approves:
        review.allow_retry = ballot.allow_retry
        review.reject(person.actor, **said)
        conclude(review, "review.rejected", actor=person.actor, **about)
        return
    # After an edit, a new rule may disqualify the editor, so the quorum must be counted in full.
    is_enough_alone = shown == review.payload_hash and quorum.takes_one(review)
    if is_enough_alone or quorum.is_met(review):
        review.answer = ballot.answer
        if not review.undo:
            approve_by_votes(review, [vote] if is_enough_alone else _counted(review, last=vote))
            return
        review.start_undo_window(review.undo)
    save(review, "review.voted", actor=person.actor, in_place_of=list(map(str, in_place_of)) or None, **about)


def _counted(review: Review, *, last: Vote) -> list[Vote]:
    """The counted votes, with this one last.

    Sorting by time is not enough, since servers' clocks can differ.
    """
    return sorted(quorum.counted_votes(review), key=lambda vote: vote == last)
