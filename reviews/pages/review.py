"""A review's page. Opening it changes nothing; each button calls the service that the API calls."""

from contextlib import suppress
from functools import partial
from uuid import UUID

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from accounts.callers import SignedInRequest
from accounts.models import User
from core import pages
from core.api import lookups
from core.errors import Invalid, NotFound, Problem
from reviews import access, masking, quorum, routing, subjects
from reviews.models import Execution, Review, State
from reviews.pages import evidence, facts, inbox
from reviews.pages.answering import AnswerForm
from reviews.pages.drafts import Draft
from reviews.pages.history import JUDGED_AGAIN, history_of
from reviews.policy import versions
from reviews.services import claims, decisions, grants, locking, refreshing, team, thread
from tools import secrets

# A post with no button's name may still carry a message, or a person to pass the review to.
BUTTONS = [
    "reveal",
    "show",
    "refresh",
    "decision",
    "undo",
    "cancel",
    "settle",
    "send",
    "pass",
    "message",
    "pass_to",
]


@never_cache
@login_required
@lookups.replayable
def review_page(request: SignedInRequest, review_id: UUID) -> HttpResponse:
    review = _current(request, review_id)
    if own_page := subjects.of(review).page_for(review, request.user):
        if request.method == "POST":
            raise PermissionDenied
        return redirect(own_page)
    draft = Draft(request, review)
    if request.method != "POST":
        return _render(request, review, draft)
    try:
        return _handle_button(request, review, draft)
    except Problem as problem:
        messages.error(request, problem.detail)
        return _render(request, _current(request, review_id), draft, status=problem.status)


@never_cache
@login_required
def revision(request: SignedInRequest, review_id: UUID) -> HttpResponse:
    """The page polls this to learn that it is out of date."""
    return HttpResponse(_current(request, review_id).revision, "text/plain")


@never_cache
@login_required
def last_decision(request: SignedInRequest, review_id: UUID) -> HttpResponse:
    """The next review's page polls this, to show what became of the one before."""
    return render(request, "reviews/decided.html", {"decided": _current(request, review_id)})


def _current(request: SignedInRequest, review_id: UUID) -> Review:
    return pages.or_404(lambda: locking.current(review_id, seen_by=request.user))


def _handle_button(request: SignedInRequest, review: Review, draft: Draft) -> HttpResponse:
    button = next((name for name in BUTTONS if name in request.POST), "decision")
    if button == "decision":
        return _redirect_to_next(request, _decide(request, review, draft))
    if button == "reveal":
        review = masking.reveal(review.pk, actor=request.user)
    elif button == "show":
        _show(request.POST["show"], draft)
    else:
        messages.success(request, _act(request, review, draft, button))
        if draft.is_empty and not request.POST.get("edit"):
            return redirect(review)
        review = _current(request, review.pk)
    if draft.is_stale:
        messages.warning(request, "This review has changed since you opened it. Read it again.")
    if isinstance(draft.form, AnswerForm):
        draft.form.errors.clear()  # They have not tried to send it yet.
    return _render(request, review, draft, revealed=button == "reveal")


def _show(view: str, draft: Draft) -> None:
    if view in ("fields", "json"):
        draft.switch_editor(view)
    elif view == "review":
        draft.discard_edit()


def _act(request: SignedInRequest, review: Review, draft: Draft, button: str) -> str:
    """Handle any button except a vote, and return the message to show."""
    person, typed = request.user, partial(pages.typed, request)
    if button in ("send", "message"):
        thread.post(review.pk, typed("message"), actor=person)
        draft.clear("message")
        return "Your message is on the review."
    if button in ("pass", "pass_to"):
        if not typed("pass_to"):
            raise Invalid("Give the username or email of the person to pass it to.")
        team.pass_on(review.pk, typed("pass_to"), actor=person, reason=typed("pass_reason"))
        draft.clear("pass_to", "pass_reason")
        return f"Passed to {typed('pass_to')}."
    if button == "refresh":
        is_same = refreshing.refresh(review.pk, actor=person).payload_hash == review.payload_hash
        return "The facts are unchanged." if is_same else "The facts are up to date. What changed is marked."
    if button == "undo":
        decisions.undo(review.pk, actor=person)
        return "Undone. It is waiting again."
    if button == "cancel":
        decisions.cancel(review.pk, actor=person, reason=typed("reason"))
        draft.clear("reason")
        return "Cancelled. It will not run."
    if typed("settle") not in (Execution.SUCCEEDED, Execution.FAILED):
        raise Invalid("Choose one of the buttons.")
    claims.settle(review.pk, typed("settle"), actor=person, reason=typed("reason"))
    draft.clear("reason")
    return "The outcome is on record."


def _decide(request: SignedInRequest, review: Review, draft: Draft) -> Review:
    typed = partial(pages.typed, request)
    if typed("message") and review.is_pending:
        raise Invalid("Nothing was decided, because your message is not sent yet. Send it or clear it first.")
    approves = any(
        each.value == typed("decision") and each.outcome == "approve"
        for each in subjects.of(review).options(review)
    )
    form = draft.form if approves else None
    if form and not form.is_valid():
        raise Invalid("Nothing was decided. Correct the marked fields first.")
    ballot = decisions.Ballot(
        decision=typed("decision"),
        payload_hash=typed("payload_hash"),
        reason=typed("reason"),
        internal_note=typed("internal_note"),
        arguments=form.arguments() if form and not isinstance(form, AnswerForm) else None,
        answer=form.answer() if isinstance(form, AnswerForm) else None,
        allow_retry="allow_retry" in request.POST,
        auto_approve=typed("auto_approve") if approves else "",
    )
    return decisions.decide(review.pk, ballot, actor=request.user)


def _redirect_to_next(request: SignedInRequest, review: Review) -> HttpResponse:
    following = inbox.neighbours(request, review)[1]
    return redirect(f"{following.get_absolute_url()}?after={review.pk}" if following else review)


def _decided_before(request: SignedInRequest) -> Review | None:
    with suppress(ValueError, NotFound):
        return locking.current(UUID(request.GET.get("after", "")), seen_by=request.user)
    return None


def _voters_who_count(review: Review) -> list[User]:
    if review.is_pending:
        return [vote.voter for vote in quorum.counted_votes(review)]
    return [vote.voter for vote in quorum.standing_votes(review)] if review.state == State.APPROVED else []


def _render(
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
    can_vote = review.is_pending and not refusal and not review.release_at
    editor = draft.form if can_vote and review.editable and not isinstance(draft.form, AnswerForm) else None
    answer_form = draft.form if can_vote and isinstance(draft.form, AnswerForm) else None
    takes_part = access.takes_part(review, person)
    can_write = review.is_pending and takes_part
    can_settle = review.execution == Execution.UNKNOWN and not access.settle_refusal(review, person)
    inputs = dict.fromkeys(["internal_note", "pass_to", "pass_reason"], can_vote)
    inputs |= {"reason": can_vote or can_settle, "message": can_write}
    left_over = draft.left_over(
        inputs=[name for name, is_shown in inputs.items() if is_shown], has_form=bool(editor or answer_form)
    )
    unclaimed = review.execution == Execution.UNCLAIMED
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
        can_reveal=bool(hidden or review.secret_fields) and not (refusal or revealed),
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
        options=subjects.of(review).options(review),
        reasons=versions.current().rejection_reasons if review.traits.offers_usual_reasons else [],
        scopes=grants.scopes_on_offer(review, person) if can_vote else [],
        editor=editor,
        answer_form=answer_form,
        refusal=refusal,
        can_vote=can_vote,
        can_write=can_write,
        can_cancel=takes_part and unclaimed and (review.state == State.APPROVED or bool(refusal)),
        can_settle=can_settle,
        previous=previous,
        following=following,
        decided=_decided_before(request),
        revealed=revealed,
        typed=draft.typed,
        has_draft=any(inputs.values()) and not draft.is_empty,
        left_over=left_over,
        reloads_itself=not left_over and (review.release_at or not (review.is_pending or can_settle)),
    )
