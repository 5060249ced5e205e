"""Evidence and exports, on pages and in the API."""

from typing import Any
from uuid import UUID

from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import urlencode
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from accounts.callers import SignedInRequest, person
from accounts.models import User
from audit import export
from core import exactjson, pages
from core.periods import OrderedPeriod
from reviews import masking
from reviews.models import Review
from reviews.pages.history import history_of
from reviews.records import decisions, evidence
from reviews.services import locking


class Evidence(APIView):
    @extend_schema(summary="Read its evidence", tags=["reviews"], responses={200: {"type": "object"}})
    def get(self, request: Request, id: str) -> Response:
        """For administrators and auditors: every version, rule, vote and event, and what checks them."""
        evidence.check_may_read(reader := person(request))
        return Response(evidence.of(locking.current(UUID(id), seen_by=reader), reader))


@pages.for_readers_of_everything
def evidence_page(request: SignedInRequest, review_id: UUID) -> HttpResponse:
    review = _current(review_id, request.user)
    found = evidence.of(review, request.user)
    worded = {entry.event.pk: entry for entry in history_of(review, with_notes=False)}
    context = {
        "evidence": found,
        "about": found["review"],
        "review": masking.for_people(review),
        "events": [(event, worded.get(event["id"])) for event in found["events"]],
        "last_link": next((event["link"] for event in reversed(found["events"]) if event["link"]), None),
    }
    return render(request, "reviews/evidence.html", context)


@pages.for_readers_of_everything
def evidence_file(request: SignedInRequest, review_id: UUID) -> HttpResponse:
    text = exactjson.readable(evidence.of(_current(review_id, request.user), request.user))
    return HttpResponse(text + "\n", "application/json", headers=_saved_as(f"evidence-{review_id}.json"))


@pages.for_readers_of_everything
def exports_page(request: SignedInRequest) -> Any:
    period, wanted = OrderedPeriod(request.GET), request.GET.get("what")
    if period.is_valid() and wanted == "decisions":
        lines = decisions.lines(period, request.user)
        return StreamingHttpResponse(lines, export.MEDIA_TYPES["jsonl"], headers=_saved_as("decisions.jsonl"))
    if period.is_valid() and wanted in export.MEDIA_TYPES:
        dates = urlencode({name: request.GET.get(name, "") for name in period.fields})
        return redirect(f"{reverse('admin:audit_export', args=[wanted])}?{dates}")
    status = 400 if period.errors else 200
    return pages.page(request, "reviews/exports.html", status=status, title="Exports", period=period)


def _current(review_id: UUID, reader: User) -> Review:
    return pages.or_404(lambda: locking.current(review_id, seen_by=reader))


def _saved_as(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}
