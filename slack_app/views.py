"""The route that Slack posts clicks to, and a person's own page about Slack."""

import json
from contextlib import suppress

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from accounts.callers import SignedInRequest
from core.errors import Invalid
from core.pages import page
from slack_app import api, matching, receiving


@csrf_exempt
@require_POST
def interactions(request: HttpRequest) -> HttpResponse:
    if not (api.is_on() and settings.SECONDKEY_SLACK_SIGNING_SECRET):
        raise Http404
    if not _is_signed(request):
        return HttpResponse("The signature is wrong, or more than five minutes old.", "text/plain", 401)
    try:
        answer = receiving.receive(json.loads(request.POST.get("payload", "")))
    except (Invalid, ValueError, RecursionError):
        return HttpResponse("The payload is not a click on one of Secondkey's messages.", "text/plain", 400)
    return JsonResponse(answer) if answer else HttpResponse()


def _is_signed(request: HttpRequest) -> bool:
    from slack_sdk.signature import SignatureVerifier

    verifier = SignatureVerifier(settings.SECONDKEY_SLACK_SIGNING_SECRET)
    with suppress(OverflowError, TypeError, ValueError):  # A header or a body that is not plain text.
        return verifier.is_valid_request(request.body, dict(request.headers))
    return False


@never_cache
@login_required
def my_account(request: SignedInRequest) -> HttpResponse:
    if not api.is_on():
        raise Http404
    if (person := request.user).is_outsider or person.is_auditor:
        raise PermissionDenied
    if request.method == "POST":
        _handle_button(request)
        return redirect("my-slack")
    return page(
        request,
        "slack_app/account.html",
        title="Slack",
        account=matching.account_of(person),
        member_id=matching.linked_member(person),
        takes_votes=api.takes_votes(),
    )


def _handle_button(request: SignedInRequest) -> None:
    person = request.user
    if "undo" in request.POST:
        matching.undo_link(person, actor=person.actor)
        messages.success(request, "The link is undone.")
    elif "link" in request.POST:
        matching.allow_link(actor=person)
        try:
            matching.check(person)
        except api.SlackError as error:
            messages.error(request, f"Slack did not answer ({error}). Your next review will try again.")
    else:
        matching.choose_messages("wants_messages" in request.POST, actor=person)
        messages.success(request, "Saved.")
