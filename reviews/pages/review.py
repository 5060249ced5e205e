"""A review's page. Opening it changes nothing; each button calls the service that the API calls."""

from contextlib import suppress
from functools import partial
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from accounts.callers import SignedInRequest
from accounts.models import User
from core import exactjson, pages
from core.errors import Invalid, NotFound, Problem
from reviews import access, masking, routing, subjects
from reviews.models import Execution, Kind, Review, State
from reviews.options import options_of
from reviews.pages import editing, evidence, inbox
from reviews.pages.answering import AnswerForm
from reviews.pages.history import history_of
from reviews.policy import versions
from reviews.services import claims, deadlines, decisions, grants, team, thread
from tools import secrets
from tools.models import Tool


@never_cache
@login_required
def review_page(request: SignedInRequest, review_id: UUID) -> HttpResponse:
    review = _current(request, review_id)
    form, own_page = _form(request, review), subjects.of(review).page_for(review, request.user)
    if request.method != "POST":
        return redirect(own_page) if own_page else _render(request, review, form)
    if own_page:
        raise PermissionDenied
    try:
        if "reveal" in request.POST:
            return _render(request, masking.reveal(review.pk, actor=request.user), form, revealed=True)
        if done := _act(request, review):
            messages.success(request, done)
            return redirect(review)
        return _move_on(request, _decide(request, review, form))
    except Problem as problem:
        messages.error(request, problem.detail)
        return _render(request, _current(request, review_id), form, status=problem.status)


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
    return pages.or_404(lambda: deadlines.current(review_id, seen_by=request.user))


def _form(request: SignedInRequest, review: Review) -> Any:
    data = request.POST if "decision" in request.POST else None
    if review.kind == Kind.QUESTION:
        return AnswerForm(review.response_schema, data)
    mode = (data or request.GET).get("edit")
    # After someone else's edit the inputs no longer line up, and the stale hash gets the vote refused.
    if not mode or (data and data.get("payload_hash") != review.payload_hash):
        return None
    schema = Tool.objects.filter(name=review.tool).values_list("schema", flat=True).first()
    schema = schema or review.edit_schema
    is_call = review.kind != Kind.APPROVAL
    return editing.editor(
        mode, masking.for_people(review).arguments, data, schema=schema if is_call else None
    )


def _act(request: SignedInRequest, review: Review) -> str:
    """Everything but a vote. Returns what to tell the person."""
    person, typed = request.user, partial(pages.typed, request)
    if "message" in request.POST:
        thread.post(review.pk, typed("message"), actor=person)
        return "Your message is on the review."
    if "pass_to" in request.POST:
        team.pass_on(review.pk, typed("pass_to"), actor=person, reason=typed("pass_reason"))
        return f"Passed to {typed('pass_to')}."
    if "undo" in request.POST:
        decisions.undo(review.pk, actor=person)
        return "Undone. It is waiting again."
    if "cancel" in request.POST:
        decisions.cancel(review.pk, actor=person, reason=typed("reason"))
        return "Cancelled. It will not run."
    if typed("settle") in (Execution.SUCCEEDED, Execution.FAILED):
        claims.settle(review.pk, typed("settle"), actor=person, reason=typed("reason"))
        return "The outcome is on record."
    return ""


def _decide(request: SignedInRequest, review: Review, form: Any) -> Review:
    typed = partial(pages.typed, request)
    approves = any(
        each.value == typed("decision") and each.outcome == "approve" for each in options_of(review)
    )
    form = form if approves else None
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


def _move_on(request: SignedInRequest, review: Review) -> HttpResponse:
    following = inbox.neighbours(request, review)[1]
    return redirect(f"{following.get_absolute_url()}?after={review.pk}" if following else review)


def _decided_before(request: SignedInRequest) -> Review | None:
    with suppress(ValueError, NotFound):
        return deadlines.current(UUID(request.GET.get("after", "")), seen_by=request.user)
    return None


def _voters_who_count(review: Review) -> list[User]:
    votes = review.votes.filter(version=review.version, approves=True).select_related("voter")
    electorate = access.electorate(review) if review.is_pending and votes else {}
    return [vote.voter for vote in votes if vote.voter in electorate]


def _render(
    request: SignedInRequest,
    review: Review,
    form: forms.Form | None,
    status: int = 200,
    revealed: bool = False,
) -> HttpResponse:
    person, shown = request.user, review if revealed else masking.for_people(review)
    hidden = set() if revealed else review.secrets
    refusal = access.vote_refusal(review, person)
    can_vote = review.is_pending and not refusal and not review.release_at
    is_editing = can_vote and review.editable and not isinstance(form, AnswerForm | None)
    takes_part = access.takes_part(review, person)
    unclaimed = review.execution == Execution.UNCLAIMED
    earlier = (
        Review.objects.visible_to(person).filter(pk=review.earlier_id).first() if review.earlier_id else None
    )
    earlier = earlier and masking.for_people(earlier)
    previous, following = inbox.neighbours(request, review)
    subject = subjects.of(review).describe(review, person, revealed=revealed)
    return pages.page(
        request,
        (subject or {}).get("page", "reviews/review.html"),
        status=status,
        title="Review",
        review=shown,
        can_reveal=bool(hidden or review.secret_fields) and not (refusal or revealed),
        diffs=list(evidence.diffs_in(shown.arguments)),
        subject=subject,
        earlier=earlier,
        since_earlier=earlier and list(exactjson.differences(earlier.arguments, shown.arguments)),
        same_thing=[] if refusal else evidence.about_the_same_thing(review, person),
        record=[] if refusal else evidence.record_of_agent(review),
        thread=[(each, secrets.scrubbed(each.text, hidden)) for each in review.messages.all()],
        history=list(history_of(review, with_notes=not refusal)),
        voters=_voters_who_count(review),
        others=sorted(map(str, routing.awaited(review) - {person}))
        if sum(review.approvers.values()) > 1
        else [],
        options=options_of(review),
        reasons=versions.current().rejection_reasons
        if review.kind not in (Kind.QUESTION, Kind.SUBMISSION)
        else [],
        scopes=grants.scopes_on_offer(review, person) if can_vote else [],
        editor=form if is_editing else None,
        answer_form=form if can_vote and isinstance(form, AnswerForm) else None,
        refusal=refusal,
        can_vote=can_vote,
        can_write=review.is_pending and takes_part and not is_editing,  # Sending would discard the edit.
        can_cancel=takes_part and unclaimed and (review.state == State.APPROVED or bool(refusal)),
        can_settle=review.execution == Execution.UNKNOWN and not access.settle_refusal(review, person),
        previous=previous,
        following=following,
        decided=_decided_before(request),
        typed=request.POST,
    )
