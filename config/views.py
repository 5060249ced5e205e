"""Errors that no view handled."""

import sys

from django.core.exceptions import DisallowedHost
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from core.api import problems
from core.errors import Forbidden, Invalid, NotFound, Problem


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, DisallowedHost):
        detail = "This server does not know itself by that host name. Set SECONDKEY_BASE_URL to its address."
        return _refuse(request, Invalid(detail, code="unknown_host"))
    return _refuse(request, Invalid("The request could not be read."))


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _refuse(request, Forbidden("You may not open this page."))


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _refuse(request, NotFound("There is nothing at this address, or you may not see it."))


def server_error(request: HttpRequest) -> HttpResponse:
    if isinstance(error := sys.exception(), OperationalError | InterfaceError):
        return _refuse(request, problems.of_database_error(error))
    return _refuse(request, Problem("Something went wrong on the server. Its log has the details."))


def _refuse(request: HttpRequest, problem: Problem) -> HttpResponse:
    if request.path.startswith("/api/"):
        return problems.respond(problem)
    return HttpResponse(render_to_string("error.html", problem.document()), status=problem.status)
