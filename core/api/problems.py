"""Every API error as an RFC 9457 problem document."""

import logging
from typing import Any

from django.core.exceptions import SuspiciousOperation
from django.db import InterfaceError, OperationalError
from django.http import Http404, HttpResponse
from rest_framework import exceptions, serializers

from core import exactjson
from core.db import patience
from core.errors import Invalid, NotFound, Problem, Unavailable
from core.validation import faults_of

logger = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"


class FaultSerializer(serializers.Serializer):
    path = serializers.CharField(allow_blank=True)
    message = serializers.CharField()
    hint = serializers.CharField(required=False)
    step = serializers.CharField(required=False, help_text="In a workflow's definition.")


class ProblemSerializer(serializers.Serializer):
    type = serializers.CharField()
    title = serializers.CharField()
    status = serializers.IntegerField()
    code = serializers.CharField(help_text="Stable, for programs.")
    detail = serializers.CharField(help_text="For people.")
    errors = FaultSerializer(many=True, required=False)  # type: ignore[assignment]


def respond(problem: Problem) -> HttpResponse:
    response = HttpResponse(exactjson.dumps(problem.document()), MEDIA_TYPE, problem.status)
    if problem.retry_after:
        response["Retry-After"] = problem.retry_after
    if problem.status == 401:
        response["WWW-Authenticate"] = "Bearer"
    return response


def handle(error: Exception, context: dict[str, Any]) -> HttpResponse | None:
    match error:
        case Problem():
            return respond(error)
        case exceptions.ValidationError():
            return respond(Invalid.listing(list(faults_of(error.detail))))
        case exceptions.APIException():
            problem = Problem(str(error.detail), code=str(error.get_codes()))
            problem.status = error.status_code
            return respond(problem)
        case Http404():
            return respond(NotFound("There is no such thing, or you may not see it."))
        case SuspiciousOperation():
            return respond(Invalid(str(error)))
        case OperationalError() | InterfaceError():
            return respond(of_database_error(error))
    return None


def of_database_error(error: BaseException) -> Unavailable:
    if patience.is_lock_timeout(error):
        return Unavailable("Another request is holding what this one needs. Try again.", code="locked")
    logger.warning("The database is unavailable: %s", error)
    return Unavailable("The database is unavailable. Try again.")
