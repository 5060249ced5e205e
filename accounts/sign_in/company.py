"""OpenID Connect: who a company's account is here, and which roles its groups give."""

import logging
from typing import Any

from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from django.conf import settings
from django.contrib.auth.models import Group
from django.http import HttpRequest

from accounts import people
from accounts.models import Role, User
from audit import trail
from audit.actors import Actor
from core.configuration import assign
from core.db.transactions import atomic
from core.errors import Forbidden, Problem
from core.pages import page

logger = logging.getLogger(__name__)

PROVIDER = Actor("provider", "company sign-in")


class CompanyAdapter(DefaultSocialAccountAdapter):
    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        given = sociallogin.account.extra_data
        claims = given.get("id_token", {}) | given.get("userinfo", {})
        try:
            with atomic():
                person = sociallogin.user if sociallogin.is_existing else _link(sociallogin, claims)
                _follow_groups(person, _groups(claims))
        except Problem as problem:
            raise _refusal(request, problem.detail) from None
        if not person.is_active:
            raise _refusal(request, "Your account here is deactivated.")

    def on_authentication_error(
        self, request: HttpRequest, provider: Any, error: Any = None, exception: Any = None, **_: Any
    ) -> None:
        logger.warning(
            "A company sign-in failed: %s %s", error, type(exception).__name__ if exception else ""
        )
        raise _refusal(request, "Your company's sign-in did not confirm who you are. Try again.")


def _refusal(request: HttpRequest, detail: str) -> ImmediateHttpResponse:
    refused = page(request, "accounts/refused.html", status=403, title="You are not signed in", detail=detail)
    return ImmediateHttpResponse(refused.render())


def _groups(claims: dict[str, Any]) -> set[str]:
    given = claims.get(settings.SECONDKEY_OIDC_GROUPS_CLAIM) or []
    return set(map(str, given if isinstance(given, list) else [given]))


def _link(sociallogin: Any, claims: dict[str, Any]) -> User:
    """By a verified address, and never by a name, which people can often choose themselves."""
    is_verified = claims.get("email_verified", settings.SECONDKEY_OIDC_TRUST_EMAIL) in (True, "true")
    email = str(claims.get("email") or "") if is_verified else ""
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
        raise Forbidden("None of your groups gives access here. Ask an administrator.")
    username = str(claims.get("preferred_username") or email or claims["sub"])
    if User.objects.filter(username__iexact=username).exists():
        raise Forbidden(f'The username "{username}" is taken here, by another address. Ask an administrator.')
    person = User()
    person.set_unusable_password()
    assign(person, {"username": username, "email": email, "name": str(claims.get("name") or "")[:150]}, "")
    trail.save(person, actor=PROVIDER)
    return person


def _follow_groups(person: User, groups: set[str]) -> None:
    """Roles that the mapping names are given and taken at each sign-in. Other roles stay as they are."""
    mapping = settings.SECONDKEY_OIDC_ROLES
    kept = person.groups.exclude(name__in=[role for _, role in mapping])
    given = [_role(role) for group, role in mapping if group in groups]
    if settings.SECONDKEY_OIDC_ADMIN_GROUP:
        person.is_superuser = settings.SECONDKEY_OIDC_ADMIN_GROUP in groups
    people.save(person, actor=PROVIDER, groups=[*kept, *given])


def _role(name: str) -> Group:
    role, created = Role.objects.get_or_create(name=name)
    if created:
        trail.record("role.created", role, actor=PROVIDER, now={"name": name})
    return role
