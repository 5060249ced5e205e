"""What the pages outside the admin share."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from core.errors import Problem

View = Callable[..., HttpResponse]


def page(request: HttpRequest, template: str, *, status: int = 200, **context: Any) -> HttpResponse:
    context["can_sign_up"] = settings.SECONDKEY_SIGN_UP
    return render(request, f"marketplace/{template}.html", context, status=status)


def in_catalogue(view: View) -> View:
    """Open to anyone, unless the catalogue is private."""

    @wraps(view)
    def checked(request: HttpRequest, **kwargs: Any) -> HttpResponse:
        return (login_required(view) if settings.SECONDKEY_PRIVATE_CATALOGUE else view)(request, **kwargs)

    return checked


def attempt(request: HttpRequest, act: Callable[[], str]) -> int | None:
    """Run a button's action and show its message. If it is refused, return the status for the page."""
    try:
        messages.success(request, act())
    except Problem as problem:
        said = " ".join(fault.message for fault in problem.faults) if problem.status == 400 else ""
        messages.error(request, said or problem.detail)
        return problem.status
    return None
