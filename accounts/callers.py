from typing import cast

from django.http import HttpRequest
from rest_framework.request import Request

from accounts.models import Agent, Caller, User
from core.errors import Forbidden


class SignedInRequest(HttpRequest):
    user: User


def caller(request: Request) -> Caller:
    return cast(Caller, request.user)


def agent(request: Request) -> Agent:
    if not isinstance(who := caller(request), Agent):
        raise Forbidden("This needs an agent's key, not a person's.", code="agent_only")
    return who


def person(request: Request) -> User:
    if not isinstance(who := caller(request), User):
        raise Forbidden("This needs a person's key. An agent cannot do it.", code="person_only")
    return who


def member(request: Request) -> User:
    if (who := person(request)).is_outsider:
        raise Forbidden("An account made by signing up can use only the marketplace.", code="outsider")
    return who


def administrator(request: Request) -> User:
    if not (who := person(request)).is_superuser:
        raise Forbidden("This needs an administrator's key.", code="administrator_only")
    return who
