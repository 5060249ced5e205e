"""Deciding similar reviews together. Each vote quotes the payload hash that this page showed."""

from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple
from uuid import UUID

from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.utils.http import urlencode

from accounts.callers import SignedInRequest
from core import exactjson, pages, payloads
from core.errors import Problem
from core.sizes import size_of
from reviews import masking, quorum
from reviews.models import Review, Vote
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
YES_OR_NO = [("approve", False), ("reject", False)]
TOO_LARGE = "It is too large to show whole here."


class Group(NamedTuple):
    tool: str
    agent: str
    common: dict[str, Any]
    items: list[tuple[Review, dict[str, Any]]]  # Each review, with the fields in which it differs.


def bulk_page(request: SignedInRequest) -> HttpResponse:
    if request.method != "POST":
        return _show(request, _ids(request.GET, "id") or _siblings(request), voted=_ids(request.GET, "voted"))
    return _undo(request) if "undo" in request.POST else _decide(request)


def _siblings(request: SignedInRequest) -> list[UUID]:
    """With `?batch=`: the reviews of one step's items that wait for this person."""
    waiting = Review.objects.waiting_for(request.user).filter(batch__in=_ids(request.GET, "batch"))
    ids = list(
        waiting.order_by("created_at").values_list("pk", flat=True)[: settings.SECONDKEY_MAX_BATCH + 1]
    )
    if len(ids) > settings.SECONDKEY_MAX_BATCH:
        ids.pop()
        messages.info(request, f"These are the first {len(ids)}. The inbox then offers the rest.")
    return ids


def _show(request: SignedInRequest, ids: list[UUID], *, voted: list[UUID], **context: Any) -> HttpResponse:
    """Offer `ids` for a decision, and say where each of `voted` stands."""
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
    mine = Review.objects.visible_to(request.user).for_listing().filter(pk__in=voted).order_by("expires_at")
    results = [(each, each.is_pending and quorum.approval_by(request.user, each)) for each in mine]
    return pages.page(
        request,
        "reviews/bulk.html",
        title="Decide together",
        groups=groups,
        left_out=left_out,
        results=results,
        undoable=[review for review, vote in results if vote],
        **context,
    )


def _decide(request: SignedInRequest) -> HttpResponse:
    decision, reason = pages.typed(request, "decision"), pages.typed(request, "reason")
    ticked, error = request.POST.getlist("item"), ""
    done: list[Review] = []
    failed: list[UUID] = []
    for review_id, payload_hash in _parsed(ticked):
        try:
            ballot = decisions.Ballot(decision=decision, payload_hash=payload_hash, reason=reason)
            done.append(decisions.decide(review_id, ballot, actor=request.user))
        except Problem as problem:
            failed.append(review_id)
            if problem.faults and problem.faults[0].path == "reason":
                error = problem.faults[0].message
            else:
                _report(request, "Not decided", review_id, problem)
    if done:
        messages.success(request, _outcome(decision, done))
    else:
        messages.error(
            request, "Nothing was decided." if ticked else "Nothing was decided. Tick at least one."
        )
    voted = [review.pk for review in done]
    if failed or not done:
        ids = [*_ids(request.POST, "id"), *failed]
        return _show(request, ids, voted=voted, reason=reason, error=error, ticked=ticked, is_again=True)
    if any(review.is_pending for review in done):
        return redirect(f"{request.path}?{urlencode([('voted', str(each)) for each in voted])}")
    return redirect("admin:index")


def _outcome(decision: str, reviews: list[Review]) -> str:
    held = sum(bool(review.release_at) for review in reviews)
    waiting = sum(review.is_pending for review in reviews) - held
    settled = len(reviews) - held - waiting
    sentences = [
        (settled, f"You {'approved' if decision == 'approve' else 'rejected'} {settled}."),
        (held, f"{held} approval{pluralize(held, ' takes,s take')} effect in a moment, unless you undo."),
        (waiting, f"Your vote is recorded on {waiting} that still need{pluralize(waiting, 's,')} others."),
    ]
    return " ".join(sentence for count, sentence in sentences if count)


def _undo(request: SignedInRequest) -> HttpResponse:
    undone, reason = [], ""
    for review_id, _ in _parsed(request.POST["undo"].split()):
        vote = Vote.objects.filter(review=review_id, voter=request.user).last()
        try:
            undone.append(decisions.undo(review_id, actor=request.user).pk)
            reason = vote.reason if vote else reason
        except Problem as problem:
            _report(request, "Not undone", review_id, problem)
    if undone:
        messages.success(request, f"You took back {len(undone)} approval{pluralize(len(undone))}.")
    voted = [each for each in _ids(request.POST, "voted") if each not in undone]
    ids, ticked = [*_ids(request.POST, "id"), *undone], request.POST.getlist("item")
    reason = pages.typed(request, "reason") or reason
    return _show(request, ids, voted=voted, reason=reason, ticked=ticked, is_again=True)


def _report(request: SignedInRequest, what: str, review_id: UUID, problem: Problem) -> None:
    review = Review.objects.visible_to(request.user).for_listing().filter(pk=review_id).first()
    messages.error(request, f"{what}: {review or review_id}. {problem.detail}")


def _ids(data: QueryDict, name: str) -> list[UUID]:
    return [review_id for review_id, _ in _parsed(data.getlist(name))]


def _parsed(items: list[str]) -> list[tuple[UUID, str]]:
    parsed = []
    for item in items[: settings.SECONDKEY_MAX_BATCH]:
        review_id, _, payload_hash = item.partition(":")
        with suppress(ValueError):
            parsed.append((UUID(review_id), payload_hash))
    return parsed


def _needs_its_own_page(review: Review) -> str:
    is_yes_or_no = [(each["value"], each["needs_reason"]) for each in review.options or []] == YES_OR_NO
    if not (review.traits.is_call or (review.batch and is_yes_or_no)):
        return "It has answers of its own."
    if review.attachments:
        return "It has files to look at."
    alike = Review.objects.about_the_same_thing(review)
    if review.traits.is_call and alike.filter(execution__in=STARTED).exists():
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
