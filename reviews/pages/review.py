"""A review's page. Opening it changes nothing; each button calls the service that the API calls."""

from functools import partial
from uuid import UUID

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from accounts.callers import SignedInRequest
from core import pages
from core.api import lookups
from core.errors import Invalid, Problem
from reviews import access, masking, quorum, subjects
from reviews.models import Execution, Review
from reviews.pages import inbox, showing
from reviews.pages.answering import AnswerForm
from reviews.pages.drafts import Draft, texts_in
from reviews.services import claims, decisions, locking, refreshing, team, thread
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
NOT_SAVED = "Nothing was saved. Correct the marked fields first."
NOT_DONE = {"decision": "Nothing was decided. Correct the marked fields first."}


@never_cache
@login_required
@lookups.replayable
def review_page(request: SignedInRequest, review_id: UUID) -> HttpResponse:
    try:
        return _respond(request, review_id)
    except Http404:
        # They passed on what was passed to them, or have lost their role.
        if not (texts := texts_in(request)):
            raise
        return pages.page(request, "reviews/gone.html", status=404, title="Review", left_over=texts)


def _respond(request: SignedInRequest, review_id: UUID) -> HttpResponse:
    review = _current(request, review_id)
    if own_page := subjects.of(review).page_for(review, request.user):
        if request.method == "POST":
            raise PermissionDenied
        return redirect(own_page)
    draft = Draft(request, review)
    if request.method != "POST":
        return showing.show(request, review, draft)
    button = next((name for name in BUTTONS if name in request.POST), "decision")
    try:
        return _handle_button(request, review, draft, button)
    except Problem as problem:
        if problem.code == "facts_changed":
            draft.discard_edit()  # It is saved.
        is_marked = draft.mark(problem, reason="pass_reason" if button.startswith("pass") else "reason")
        messages.error(request, NOT_DONE.get(button, NOT_SAVED) if is_marked else problem.detail)
        return showing.show(request, _current(request, review_id), draft, status=problem.status)


@never_cache
@login_required
def revision(request: SignedInRequest, review_id: UUID) -> HttpResponse:
    """The page polls this to learn that it is out of date."""
    return HttpResponse(_current(request, review_id).revision, "text/plain")


@never_cache
@login_required
def last_decision(request: SignedInRequest, review_id: UUID) -> HttpResponse:
    """The next review's page polls this, to show what became of the one before."""
    return render(request, "reviews/decided.html", showing.about_last(request, _current(request, review_id)))


def _current(request: SignedInRequest, review_id: UUID) -> Review:
    return pages.or_404(lambda: locking.current(review_id, seen_by=request.user))


def _handle_button(request: SignedInRequest, review: Review, draft: Draft, button: str) -> HttpResponse:
    if button == "decision":
        review = _decide(request, review, draft)
        if not (warning := _unsaved(request, review, draft)):
            return _redirect_to_next(request, review)
        messages.warning(request, warning)
        return showing.show(request, review, draft)
    if button == "reveal":
        review = masking.reveal(review.pk, actor=request.user)
    elif button == "show":
        _show(request.POST["show"], draft)
    else:
        messages.success(request, _act(request, review, draft, button))
        if not access.may_see(Review.objects.for_listing().get(pk=review.pk), request.user):
            return _leave(request, draft)
        if draft.is_empty and not request.POST.get("edit"):
            return redirect(review)
        review = _current(request, review.pk)
    if draft.is_stale:
        messages.warning(request, "This review has changed since you opened it. Read it again.")
    return showing.show(request, review, draft, revealed=button == "reveal")


def _leave(request: SignedInRequest, draft: Draft) -> HttpResponse:
    """After passing on a review that they could read only because it was passed to them."""
    if texts := draft.left_over(inputs=[], has_form=False):
        return pages.page(request, "reviews/gone.html", title="Review", left_over=texts)
    return redirect("admin:index")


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
            raise Invalid.at("to", "Choose the person to pass it to.")
        team.pass_on(review.pk, typed("pass_to"), actor=person, reason=typed("pass_reason"))
        draft.clear("pass_to", "pass_reason")
        return f"Passed to {typed('pass_to')}."
    if button == "refresh":
        is_same = refreshing.refresh(review.pk, actor=person).payload_hash == review.payload_hash
        return "The facts are unchanged." if is_same else "The facts are up to date. What changed is marked."
    if button == "undo":
        vote = quorum.approval_by(person, review)
        decisions.undo(review.pk, actor=person)
        for name in ("reason", "internal_note"):  # They went with the vote.
            draft.typed[name] = draft.typed[name] or getattr(vote, name, "")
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
        draft.errors["message"] = "Send this or clear it first."
        raise Invalid("Nothing was decided, because your message is not sent yet.")
    approves = any(
        each.value == typed("decision") and each.outcome == "approve"
        for each in subjects.of(review).options(review)
    )
    form = draft.form if approves else None
    draft.is_submitted = approves
    if form and not form.is_valid():
        raise Invalid(NOT_DONE["decision"])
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


def _unsaved(request: SignedInRequest, review: Review, draft: Draft) -> str:
    """A warning, if the decision went through without some of what was typed."""
    reason, note = draft.typed["reason"], draft.typed["internal_note"]
    if not (reason or note or draft.changes):
        return ""
    decision = pages.typed(request, "decision")
    if not (vote := review.votes.filter(voter=request.user, decision=decision).last()):
        draft.clear("reason")  # Asking for more information is no vote, and puts the reason in a message.
        return (
            "" if draft.is_empty else "Your question is on the review. The rest is not saved until you vote."
        )
    if (reason and secrets.scrubbed(reason, review.secrets) != vote.reason) or (
        note and note != vote.internal_note
    ):
        return "You had already voted, so what you typed this time is not saved."
    return ""


def _redirect_to_next(request: SignedInRequest, review: Review) -> HttpResponse:
    following = inbox.neighbours(request, review)[1]
    return redirect(f"{following.get_absolute_url()}?after={review.pk}" if following else review)
