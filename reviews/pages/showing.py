"""What a review's page shows to one person. `review.py` handles its buttons."""

from contextlib import suppress
from typing import Any
from uuid import UUID

from django.http import HttpResponse

from accounts.callers import SignedInRequest
from accounts.models import User
from core import pages
from core.errors import NotFound
from reviews import access, masking, quorum, routing, subjects
from reviews.models import Execution, Review, State
from reviews.pages import evidence, facts, inbox, voting
from reviews.pages.answering import AnswerForm
from reviews.pages.drafts import Draft
from reviews.pages.history import JUDGED_AGAIN, history_of
from reviews.policy import versions
from reviews.services import grants, locking, refreshing
from tools import secrets


def about_last(request: SignedInRequest, review: Review | None) -> dict[str, Any]:
    can_undo = review and review.is_pending and quorum.approval_by(request.user, review)
    return {"decided": review, "can_undo": can_undo}


def _decided_before(request: SignedInRequest) -> Review | None:
    with suppress(ValueError, NotFound):
        return locking.current(UUID(request.GET.get("after", "")), seen_by=request.user)
    return None


def _voters_who_count(review: Review) -> list[User]:
    if review.is_pending:
        return [vote.voter for vote in quorum.counted_votes(review)]
    return [vote.voter for vote in quorum.standing_votes(review)] if review.state == State.APPROVED else []


def show(
    request: SignedInRequest,
    review: Review,
    draft: Draft,
    status: int = 200,
    revealed: bool = False,
) -> HttpResponse:
    person, shown = request.user, review if revealed else masking.for_people(review)
    reads_facts = review.traits.is_call and access.may_read_facts(review, person)
    panel = facts.panel_of(shown) if reads_facts else None
    hidden = set() if revealed else review.secrets
    scrubber = secrets.Scrubber(hidden)
    refusal = access.vote_refusal(review, person)
    offer = voting.offer(review, person, is_voter=not refusal)
    # Someone who has approved can still edit it, which replaces their vote.
    can_vote = offer["is_awaited"] or bool(offer["rejections"] and draft.form and not review.release_at)
    editor = draft.form if can_vote and review.editable and not isinstance(draft.form, AnswerForm) else None
    answer_form = draft.form if can_vote and isinstance(draft.form, AnswerForm) else None
    if answer_form and not draft.is_submitted:
        answer_form.errors.clear()
    takes_part = access.takes_part(review, person)
    can_write = review.is_pending and takes_part
    can_settle = review.execution == Execution.UNKNOWN and not access.settle_refusal(review, person)
    unclaimed = review.execution == Execution.UNCLAIMED
    can_cancel = takes_part and unclaimed and (review.state == State.APPROVED or bool(refusal))
    has_ballot = can_vote or bool(offer["rejections"])
    inputs = dict.fromkeys(["pass_to", "pass_reason"], bool(offer["receivers"]))
    inputs |= {
        # A reason that was written for a vote must not become the reason for a withdrawal.
        "reason": has_ballot or ((can_settle or can_cancel) and not draft.is_from_a_ballot),
        "internal_note": has_ballot,
        "message": can_write,
    }
    left_over = draft.left_over(
        inputs=[name for name, is_shown in inputs.items() if is_shown], has_form=bool(editor or answer_form)
    )
    earlier = (
        Review.objects.visible_to(person).filter(pk=review.earlier_id).first() if review.earlier_id else None
    )
    earlier = earlier and masking.for_people(earlier)
    history = list(history_of(review, with_notes=not refusal or access.may_read_notes(review, person)))
    previous, following = inbox.neighbours(request, review)
    subject = subjects.of(review).describe(review, person, revealed=revealed)
    return pages.page(
        request,
        (subject or {}).get("page", "reviews/review.html"),
        status=status,
        title="Review",
        review=masking.with_facts(shown) if reads_facts else shown,
        facts=panel,
        can_refresh=panel
        and panel.can_be_fetched
        and review.is_pending
        and refreshing.may_refresh(review, person),
        was_erased=any(entry.event.type == "review.erased" for entry in history),
        was_refreshed=any(entry.event.type == "review.refreshed" for entry in history),
        can_reveal=bool(hidden or review.secret_fields) and not (refusal or revealed or review.purged_at),
        diffs=list(evidence.diffs_in(shown.arguments)),
        subject=subject,
        earlier=earlier,
        since_earlier=earlier and evidence.changes_between(earlier.arguments, shown.arguments),
        same_thing=[] if refusal else evidence.about_the_same_thing(review, person),
        record=[] if refusal else evidence.record_of_agent(review),
        thread=[(each, scrubber.scrub(each.text)) for each in review.messages.all()],
        history=history,
        ending=review.traits.ending_labels.get(review.state),
        judged_again={e.event.type: e for e in history if e.event.type in JUDGED_AGAIN}.values(),
        voters=_voters_who_count(review),
        others=sorted(map(str, routing.awaited_voters(review) - {person}))
        if sum(review.approvers.values()) > 1
        else [],
        reasons=versions.current().rejection_reasons if review.traits.offers_usual_reasons else [],
        scopes=grants.scopes_on_offer(review, person) if can_vote else [],
        editor=editor,
        answer_form=answer_form,
        refusal=refusal,
        can_vote=can_vote,
        can_write=can_write,
        can_cancel=can_cancel,
        can_settle=can_settle,
        previous=previous,
        following=following,
        revealed=revealed,
        typed=draft.typed if inputs["reason"] else draft.typed | {"reason": ""},
        errors=draft.errors,
        has_draft=any(inputs.values()) and not draft.is_empty,
        left_over=left_over,
        reloads_itself=not left_over and (review.release_at or not (review.is_pending or can_settle)),
        **offer,
        **about_last(request, _decided_before(request)),
    )
