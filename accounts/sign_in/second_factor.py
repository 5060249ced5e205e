"""Additions to allauth's second factor: audit events, removing one, and a way to require one."""

from collections.abc import Callable
from typing import Any

from allauth.mfa import signals
from allauth.mfa.models import Authenticator
from django.conf import settings
from django.contrib import messages
from django.dispatch import receiver
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from accounts.callers import SignedInRequest
from accounts.models import User
from audit import trail
from audit.actors import Actor
from core.db.transactions import atomic

View = Callable[[SignedInRequest], HttpResponse]


@atomic()
def remove(person: User, *, actor: Actor) -> None:
    if Authenticator.objects.filter(user=person).delete()[0]:
        trail.record("person.second_factor_removed", person, actor=actor)


@receiver([signals.authenticator_added, signals.authenticator_removed])
def _record(signal: Any, user: User, authenticator: Authenticator, **_: Any) -> None:
    if authenticator.type == Authenticator.Type.TOTP:
        change = "added" if signal is signals.authenticator_added else "removed"
        trail.record(f"person.second_factor_{change}", user, actor=user.actor)


def require(get_response: View) -> View:
    """With SECONDKEY_REQUIRE_MFA, whoever has a password must set one up first, except outside submitters."""

    def middleware(request: SignedInRequest) -> HttpResponse:
        if settings.SECONDKEY_REQUIRE_MFA and _lacks_one(request.user):
            on_the_way = [reverse(name) for name in ("mfa_index", "account_reauthenticate", "admin:logout")]
            if not request.path.startswith(tuple(on_the_way)):
                messages.warning(request, "Set up a second factor to go on.")
                return redirect("mfa_activate_totp")
        return get_response(request)

    return middleware


def _lacks_one(person: User) -> bool:
    # Someone with no role can still be a deputy, or be passed a review.
    if not (person.is_authenticated and person.has_usable_password()) or person.is_outsider:
        return False
    return not Authenticator.objects.filter(user=person, type=Authenticator.Type.TOTP).exists()
