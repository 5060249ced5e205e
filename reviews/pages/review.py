"""A review's page. Opening it changes nothing; each button calls the service that the API calls."""

from functools import partial
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.cache import never_cache

from accounts.requests import SignedInRequest
from core import exactjson, pages
from core.errors import Invalid, Problem
from core.pages import page
from reviews import access, masking, subjects
from reviews.models import Execution, Review, State
from reviews.options import options_of
from reviews.pages import editing
from reviews.pages.history import history_of
from reviews.services import claims, deadlines, decisions, grants, team, thread
from tools import secrets


@never_cache
@login_required
def review_page(request: SignedInRequest, review_id: UUID) -> HttpResponse:
    review = _current(request, review_id)
    arguments = masking.for_people(review).arguments
    if request.method != "POST":
        mode = request.GET.get("edit")
        return _render(request, review, editing.editor(mode, arguments) if mode else None)
    # After someone else's edit the inputs no longer line up, and the stale hash gets the vote refused.
    is_edit = "edit" in request.POST and request.POST.get("payload_hash") == review.payload_hash
    editor = editing.editor(request.POST["edit"], arguments, request.POST) if is_edit else None
    try:
        if "reveal" in request.POST:
            return _render(request, review, None, revealed=masking.reveal(review.pk, actor=request.user))
        done = _act(request, review, editor)
    except Problem as problem:
        messages.error(request, problem.detail)
        editor = editor if isinstance(problem, Invalid) else None
        return _render(request, _current(request, review_id), editor, status=problem.status)
    messages.success(request, done)
    return redirect(review)


@never_cache
@login_required
def revision(request: SignedInRequest, review_id: UUID) -> HttpResponse:
    """The page polls this to learn that it is out of date."""
    return HttpResponse(_current(request, review_id).revision, "text/plain")


def _current(request: SignedInRequest, review_id: UUID) -> Review:
    return pages.or_404(lambda: deadlines.current(review_id, seen_by=request.user))


def _act(
    request: SignedInRequest, review: Review, editor: editing.FieldsForm | editing.JSONForm | None
) -> str:
    person = request.user
    typed = partial(pages.typed, request)
    if "message" in request.POST:
        thread.post(review.pk, typed("message"), actor=person)
        return "Your message is on the review."
    if "pass_to" in request.POST:
        team.pass_on(review.pk, typed("pass_to"), actor=person, reason=typed("pass_reason"))
        return f"Passed to {typed('pass_to')}."
    if "cancel" in request.POST:
        decisions.cancel(review.pk, actor=person, reason=typed("reason"))
        return "Cancelled. It will not run."
    if typed("settle") in (Execution.SUCCEEDED, Execution.FAILED):
        claims.settle(review.pk, typed("settle"), actor=person, reason=typed("reason"))
        return "The outcome is on record."
    if editor and not editor.is_valid():
        raise Invalid("Nothing was decided. Correct the marked fields first.")
    ballot = decisions.Ballot(
        decision=typed("decision"),
        payload_hash=typed("payload_hash"),
        reason=typed("reason"),
        internal_note=typed("internal_note"),
        arguments=editor.arguments() if editor else None,
        allow_retry="allow_retry" in request.POST,
        auto_approve=typed("auto_approve") if typed("decision") == "approve" else "",
    )
    review = decisions.decide(review.pk, ballot, actor=person)
    if review.is_pending and not review.votes.filter(voter=person, version=review.version).exists():
        return "Your question is on the review, which stays open."
    if review.is_pending:
        return "Your vote is in. Others must still agree."
    return f"{review.get_state_display()}{' with your changes' if editor and review.was_edited else ''}."


def _render(
    request: SignedInRequest,
    review: Review,
    editor: forms.Form | None,
    status: int = 200,
    revealed: Any = None,
) -> HttpResponse:
    person = request.user
    refusal = access.vote_refusal(review, person)
    can_vote = review.is_pending and not refusal
    takes_part = access.takes_part(review, person)
    unclaimed = review.execution == Execution.UNCLAIMED
    following = Review.objects.for_listing().waiting_for(person).exclude(pk=review.pk).order_by("expires_at")
    shown = masking.for_people(review)
    earlier = (
        Review.objects.visible_to(person).filter(pk=review.earlier_id).first() if review.earlier_id else None
    )
    earlier = earlier and masking.for_people(earlier)
    return page(
        request,
        "reviews/review.html",
        status=status,
        title="Review",
        review=shown,
        revealed=revealed,
        thread=[(each, secrets.scrubbed(each.text, review.secrets)) for each in review.messages.all()],
        earlier=earlier,
        since_earlier=earlier and list(exactjson.differences(earlier.arguments, shown.arguments)),
        voters=review.votes.filter(version=review.version, approves=True).select_related("voter"),
        scopes=grants.scopes_on_offer(review, person) if can_vote else [],
        options=options_of(review),
        subject=subjects.of(review).describe(review, person),
        history=list(history_of(shown, with_notes=not refusal)),
        editor=editor if can_vote and review.editable else None,
        refusal=refusal,
        can_vote=can_vote,
        can_write=review.is_pending and takes_part and not editor,  # Sending would discard the edit.
        can_cancel=takes_part and unclaimed and (review.state == State.APPROVED or not can_vote),
        can_settle=review.execution == Execution.UNKNOWN and not access.settle_refusal(review, person),
        following=following.first(),
        typed=request.POST,
    )
