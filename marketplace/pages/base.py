"""What the pages outside the admin share."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from core import pages
from core.errors import Problem

View = Callable[..., HttpResponse]
ABOUT_THE_TEXT = {"name_taken", "moderator", "too_many_reports"}  # Codes of refusals that are not a 400.


def page(request: HttpRequest, template: str, *, status: int = 200, **context: Any) -> HttpResponse:
    context["can_sign_up"] = settings.SECONDKEY_SIGN_UP
    return render(request, f"marketplace/{template}.html", context, status=status)


def in_catalogue(view: View) -> View:
    """Open to anyone, unless the catalogue is private."""

    @wraps(view)
    def checked(request: HttpRequest, **kwargs: Any) -> HttpResponse:
        return (login_required(view) if settings.SECONDKEY_PRIVATE_CATALOGUE else view)(request, **kwargs)

    return checked


class Failure(NamedTuple):
    status: int
    errors: dict[str, str]  # By the name of the field.


def attempt(request: HttpRequest, act: Callable[[], str], *fields: str) -> Failure | None:
    """Run a button's action and show its message. `fields` are the page's text fields, one to a form."""
    try:
        messages.success(request, act())
    except Problem as problem:
        field = next((name for name in fields if name in request.POST), "")
        if field and (problem.status == 400 or problem.code in ABOUT_THE_TEXT):
            said = " ".join(fault.message for fault in problem.faults) or problem.detail
            return Failure(problem.status, {field: said})
        # The form may be gone from the page by now, so the message repeats the text.
        return Failure(problem.status, {"page": problem.detail, "unsent": pages.typed(request, field)})
    return None


def outcome(request: HttpRequest, failure: Failure | None) -> dict[str, Any]:
    """The status and the context that show a page again after a refusal."""
    status, errors = failure or (200, {})
    return {"status": status, "errors": errors, "typed": request.POST}
