"""Deciding similar reviews together. Each vote quotes the payload hash that this page showed."""

from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple
from uuid import UUID

from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect

from accounts.callers import SignedInRequest
from core import exactjson, pages, payloads
from core.errors import Problem
from core.sizes import size_of
from reviews import masking
from reviews.models import Review
from reviews.pages import facts
from reviews.pages.evidence import STARTED
from reviews.services import decisions

MAX_CHARS = 1500
BACKGROUND = ["on_behalf_of", *payloads.columns(Review, payloads.BACKGROUND)]
SHOWN = [
    "arguments",
    "original_arguments",
    "instructions",
    "reasoning",
    "context",
    "metadata",
    "facts",
    "transcript",
]
TOO_LARGE = "It is too large to show whole here."


class Group(NamedTuple):
    tool: str
    agent: str
    common: dict[str, Any]
    items: list[tuple[Review, dict[str, Any]]]  # Each review, with the fields in which it differs.


def bulk_page(request: SignedInRequest) -> HttpResponse:
    if request.method == "POST":
        return _decide(request)
    ids = [review_id for review_id, _ in _parsed(request.GET.getlist("id"))]
    similar: dict[tuple[str, str], list[Review]] = defaultdict(list)
    wanted = Review.objects.waiting_for(request.user).filter(pk__in=ids).order_by("expires_at")
    sized = wanted.for_listing().annotate(size=size_of(*SHOWN))
    large = [review for review in sized if review.size > exactjson.LARGE]
    left_out = [(review, TOO_LARGE) for review in large]
    small = wanted.exclude(pk__in=[review.pk for review in large]).defer("checkpoint", "edit_schema")
    for review in map(masking.for_people, small):
        if why := _needs_its_own_page(review):
            left_out.append((review, why))
        else:
            similar[review.tool, review.agent_name].append(review)
    groups = [_compared(*key, reviews) for key, reviews in similar.items()]
    return pages.page(request, "reviews/bulk.html", title="Decide together", groups=groups, left_out=left_out)


def _decide(request: SignedInRequest) -> HttpResponse:
    decision, reason, done = pages.typed(request, "decision"), pages.typed(request, "reason"), 0
    for review_id, payload_hash in _parsed(request.POST.getlist("item")):
        try:
            ballot = decisions.Ballot(decision=decision, payload_hash=payload_hash, reason=reason)
            decisions.decide(review_id, ballot, actor=request.user)
            done += 1
        except Problem as problem:
            review = Review.objects.visible_to(request.user).for_listing().filter(pk=review_id).first()
            messages.error(request, f"Not decided: {review or review_id}. {problem.detail}")
    if done:
        messages.success(request, f"You {'approved' if decision == 'approve' else 'rejected'} {done}.")
    return redirect("admin:index")


def _parsed(items: list[str]) -> list[tuple[UUID, str]]:
    parsed = []
    for item in items[: settings.SECONDKEY_MAX_BATCH]:
        review_id, _, payload_hash = item.partition(":")
        with suppress(ValueError):
            parsed.append((UUID(review_id), payload_hash))
    return parsed


def _needs_its_own_page(review: Review) -> str:
    if not review.traits.is_call:
        return "It has answers of its own."
    if review.attachments:
        return "It has files to look at."
    if Review.objects.about_the_same_thing(review).filter(execution__in=STARTED).exists():
        return "A call about the same thing has run before."
    if review.fact_errors or review.earlier_facts is not None:
        return "A fact is missing, or has changed."
    if review.earlier_id or review.rule_error or review.version > 1 or review.messages.exists():
        return "It has a history or a warning to read."
    return TOO_LARGE if len(exactjson.dumps(_fields(review))) > MAX_CHARS else ""


def _fields(review: Review) -> dict[str, Any]:
    # An argument may be called "context" too, so background fields get a prefix.
    said = {
        f"said: {name}": value for name in BACKGROUND if (value := getattr(review, name)) not in (None, "")
    }
    if review.transcript:
        said["said: transcript"] = review.transcript
    known = {f"known: {name}": facts.readable(value) for name, value in (review.facts or {}).items()}
    return (
        {
            name if not name.startswith(("said:", "known:", '"')) else f'"{name}"': v
            for name, v in review.arguments.items()
        }
        | known
        | said
    )


def _compared(tool: str, agent: str, reviews: list[Review]) -> Group:
    first, *others = every = [_fields(review) for review in reviews]
    common = {
        name: value
        for name, value in first.items()
        if all(name in other and exactjson.same(other[name], value) for other in others)
    }
    differing = [{name: value for name, value in fields.items() if name not in common} for fields in every]
    return Group(tool, agent, common, list(zip(reviews, differing, strict=True)))
