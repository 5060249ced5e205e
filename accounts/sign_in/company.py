"""OpenID Connect: who a company's account is here, and which roles its groups give."""

import logging
import re
from collections.abc import Callable
from functools import wraps
from typing import Any

import requests
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.http import HttpRequest, HttpResponse

from accounts import people, roles
from accounts.models import USERNAME_CHARACTERS, Role, User
from accounts.sign_in import provider
from audit import trail
from audit.actors import Actor
from core.configuration import assign
from core.db.transactions import atomic
from core.errors import Forbidden, Problem
from core.pages import page

logger = logging.getLogger(__name__)

PROVIDER = Actor("provider", "company sign-in")
GROUPS_LEFT_OUT = (
    "Your company's sign-in left out your groups, as Entra ID does for someone in more than 200. "
    "Ask an administrator to have it send only the groups that are assigned to this application."
)
LAST_ADMINISTRATOR = (
    "You are not in the administrators' group. You stay an administrator only because there is no other."
)
NO_ADDRESS = (
    "You get no email here, since your company's sign-in gave no verified address that is free to use."
)


class CompanyAdapter(DefaultSocialAccountAdapter):
    def get_requests_session(self) -> requests.Session:
        return provider.session()

    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        given = sociallogin.account.extra_data
        claims = given.get("id_token", {}) | given.get("userinfo", {})
        try:
            with atomic():
                person = sociallogin.user if sociallogin.is_existing else _link(sociallogin, claims)
                warnings = _update(person, claims)
        except Problem as problem:
            raise ImmediateHttpResponse(_refusal(request, problem.detail)) from None
        if not person.is_active:
            raise ImmediateHttpResponse(_refusal(request, "Your account here is deactivated."))
        for warning in warnings:
            messages.warning(request, warning)

    def on_authentication_error(
        self, request: HttpRequest, provider: Any, error: Any = None, exception: Any = None, **_: Any
    ) -> None:
        if isinstance(exception, requests.RequestException):
            raise ImmediateHttpResponse(_outage(request, exception))
        logger.warning(
            "A company sign-in failed: %s %s", error, type(exception).__name__ if exception else ""
        )
        detail = "Your company's sign-in did not confirm who you are. Try again."
        raise ImmediateHttpResponse(_refusal(request, detail))


def explain_outages(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """allauth fetches the provider's configuration outside its own handling of errors."""

    @wraps(view)
    def wrapper(request: HttpRequest, **kwargs: Any) -> HttpResponse:
        try:
            return view(request, **kwargs)
        except requests.RequestException as error:
            return _outage(request, error)

    return wrapper


def _outage(request: HttpRequest, error: Exception) -> HttpResponse:
    logger.warning("The company's sign-in provider failed: %s", error)
    detail = "Your company's sign-in is not answering as it should. Try again later, or use a password."
    return _refusal(request, detail, status=503)


def _refusal(request: HttpRequest, detail: str, status: int = 403) -> HttpResponse:
    title = "You are not signed in"
    return page(request, "accounts/refused.html", status=status, title=title, detail=detail).render()


def _groups(claims: dict[str, Any]) -> set[str]:
    given = claims.get(settings.SECONDKEY_OIDC_GROUPS_CLAIM) or []
    return set(map(str, given if isinstance(given, list) else [given]))


def _are_groups_left_out(claims: dict[str, Any]) -> bool:
    """The token says that there are groups, and does not list them."""
    name = settings.SECONDKEY_OIDC_GROUPS_CLAIM
    is_elsewhere = name in (claims.get("_claim_names") or ()) or (
        name == "groups" and claims.get("hasgroups")
    )
    return bool(is_elsewhere) and name not in claims


def _verified_email(claims: dict[str, Any]) -> str:
    # Entra ID sends no email_verified. Its optional xms_edov says that the domain's owner is verified.
    says = claims.get("email_verified", claims.get("xms_edov", settings.SECONDKEY_OIDC_TRUST_EMAIL))
    email = str(claims.get("email") or "")
    try:
        validate_email(email)
    except ValidationError:
        return ""
    return email if str(says).lower() in ("true", "1") else ""


def _link(sociallogin: Any, claims: dict[str, Any]) -> User:
    """Find the person by a verified email address.

    Never use a name, which people can often choose themselves.
    """
    email = _verified_email(claims)
    known = list(User.objects.filter(email__iexact=email, is_outsider=False)) if email else []
    if (
        len(known) > 1
        or User.objects.filter(pk__in=[each.pk for each in known], socialaccount__isnull=False).exists()
    ):
        raise Forbidden("Your email address belongs to another account here. Ask an administrator.")
    sociallogin.user = sociallogin.account.user = person = known[0] if known else _newcomer(claims, email)
    sociallogin.account.save()
    trail.record("person.linked", person, actor=PROVIDER, subject=sociallogin.account.uid)
    return person


def _newcomer(claims: dict[str, Any], email: str) -> User:
    mapped = {group for group, _ in settings.SECONDKEY_OIDC_ROLES} | {settings.SECONDKEY_OIDC_ADMIN_GROUP}
    if not _groups(claims) & mapped - {""}:
        if _are_groups_left_out(claims):
            raise Forbidden(GROUPS_LEFT_OUT)
        raise Forbidden("None of your groups gives access here. Ask an administrator.")
    # A username cannot hold the # of an Entra guest.
    names = (claims.get("preferred_username"), email, claims["sub"])
    username = next(
        filter(None, (re.sub(f"[^{USERNAME_CHARACTERS}]", "", str(name or "")) for name in names)), ""
    )[:150]
    if User.objects.filter(username__iexact=username).exists():
        raise Forbidden(f'The username "{username}" is taken here, by another address. Ask an administrator.')
    person = User()
    person.set_unusable_password()
    assign(person, {"username": username, "email": email, "name": str(claims.get("name") or "")[:150]}, "")
    trail.save(person, actor=PROVIDER)
    return person


def _update(person: User, claims: dict[str, Any]) -> list[str]:
    """Give and take the roles that the mapping names, and fill in a missing address. Returns warnings."""
    mapping, admin_group = settings.SECONDKEY_OIDC_ROLES, settings.SECONDKEY_OIDC_ADMIN_GROUP
    groups, warnings = _groups(claims), []
    mapped_roles = [role.name for _, name in mapping if (role := roles.named_in_any_case(name))]
    if _are_groups_left_out(claims) and (mapping or admin_group):
        # We cannot tell whether they should still have these, so they are neither taken nor used.
        if person.groups.filter(name__in=mapped_roles).exists() or (admin_group and person.is_superuser):
            raise Forbidden(GROUPS_LEFT_OUT)
        warnings.append(GROUPS_LEFT_OUT)
    if admin_group and admin_group not in groups and _is_last_administrator(person):
        warnings.append(LAST_ADMINISTRATOR)
    elif admin_group:
        person.is_superuser = admin_group in groups and not person.is_auditor
    if not person.email:
        email = _verified_email(claims)
        if email and not User.objects.filter(email__iexact=email, is_outsider=False).exists():
            person.email = email
        else:
            warnings.append(NO_ADDRESS)
    kept = person.groups.exclude(name__in=mapped_roles)
    given = [_role(role) for group, role in mapping if group in groups]
    people.save(person, actor=PROVIDER, groups=[*kept, *given])
    return warnings


def _is_last_administrator(person: User) -> bool:
    # Lock them. Otherwise two who sign in at once could each count the other as the remaining administrator.
    administrators = User.objects.filter(is_superuser=True, is_active=True).order_by("pk")
    return person.is_superuser and list(administrators.select_for_update()) == [person]


def _role(name: str) -> Group:
    if known := roles.named_in_any_case(name):
        return known
    role, created = Role.objects.get_or_create(name=name)
    if created:
        trail.record("role.created", role, actor=PROVIDER, now={"name": name})
    return role
