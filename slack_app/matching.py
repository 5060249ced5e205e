"""Which person a member of the workspace is. The two are matched by Slack's verified email address."""

from datetime import timedelta
from typing import Any

from django.utils import timezone

from accounts.models import User
from audit import trail
from audit.actors import SYSTEM, Actor
from core import exactjson
from core.db.transactions import atomic
from core.errors import Forbidden
from slack_app import api, planning
from slack_app.models import Click, Post, SlackAccount

RECHECK_LINK = timedelta(minutes=10)
RECHECK_PROBLEM = timedelta(minutes=1)
TRUST_IN_AN_OUTAGE = timedelta(hours=1)
OTHER_WORKSPACE = "This Slack account belongs to another workspace."
UNDONE = "This Slack account's link to Secondkey was undone. Allow it again under Slack, in your menu."


def account_of(person: User) -> SlackAccount:
    return SlackAccount.objects.filter(person=person).first() or SlackAccount(person=person)


def linked_member(person: User) -> str:
    """The id of their Slack account as last checked, if that link still holds on our side."""
    account = account_of(person)
    holds = account.email_digest == _digest(person) and _people_with(person.email) == [person]
    return account.member_id if holds else ""


def find_member(person: User) -> str:
    """The same, but it asks Slack unless that was done lately."""
    account = account_of(person)
    recheck = RECHECK_LINK if account.member_id else RECHECK_PROBLEM
    is_fresh = account.checked_at and timezone.now() < account.checked_at + recheck
    if not account.is_undone and not (is_fresh and account.email_digest == _digest(person)):
        check(person)
    return linked_member(person)


def check(person: User) -> SlackAccount:
    """Look for them in Slack, and store what was found."""
    try:
        if not person.email:
            raise Forbidden("This person has no email address in Secondkey.")
        member = _ask("users_lookupByEmail", email=person.email)
        if _person_behind(member) != person:
            raise Forbidden("The Slack account with this address has another as its own.")
    except Forbidden as refusal:
        return _store(person, problem=refusal.detail)
    return _store(person, member_id=member["id"], team_id=member["team_id"])


def person_who_made(click: Click) -> User:
    """Slack is asked each time, so that someone who has become a guest cannot vote. Raises Forbidden."""
    if click.member_team_id != click.team_id:
        raise Forbidden(OTHER_WORKSPACE)
    linked = SlackAccount.objects.filter(member_id=click.member_id, team_id=click.team_id)
    try:
        if click.team_id != api.team_id():
            raise Forbidden(OTHER_WORKSPACE)
        person = _person_behind(_ask("users_info", user=click.member_id))
    except api.SlackError:
        recent = linked.filter(checked_at__gt=timezone.now() - TRUST_IN_AN_OUTAGE).first()
        if recent and linked_member(recent.person):
            return recent.person
        raise
    except Forbidden as refusal:
        for account in linked:
            _store(account.person, problem=refusal.detail)
        raise
    if _store(person, member_id=click.member_id, team_id=click.team_id).is_undone:
        raise Forbidden(UNDONE)
    return person


@atomic()
def undo_link(person: User, *, actor: Actor) -> None:
    account = _locked(person)
    if not account.is_undone:
        trail.record("person.slack_unlinked", person, actor=actor, member_id=account.member_id)
        account.is_undone, account.member_id, account.problem, account.checked_at = True, "", "", None
        account.save()
        planning.refresh(Post.objects.filter(person=person))


@atomic()
def allow_link(*, actor: User) -> None:
    if SlackAccount.objects.filter(person=actor, is_undone=True).update(is_undone=False):
        trail.record("person.slack_allowed", actor, actor=actor.actor)


@atomic()
def choose_messages(wanted: bool, *, actor: User) -> None:
    account = _locked(actor)
    if account.wants_messages != wanted:
        account.wants_messages = wanted
        account.save()
        trail.record("person.changed", actor, actor=actor.actor, now={"slack_messages": wanted})


def _ask(method: str, **arguments: str) -> dict[str, Any]:
    try:
        return api.call(method, **arguments)["user"]
    except api.SlackError as error:
        if error.code in ("users_not_found", "user_not_found", "user_not_visible"):
            raise Forbidden("The Slack workspace has no such member.") from None
        raise


def _person_behind(member: dict[str, Any]) -> User:
    if member.get("is_stranger") or member.get("team_id") != api.team_id():
        raise Forbidden(OTHER_WORKSPACE)
    if member.get("is_bot") or member.get("is_app_user") or member["id"] == "USLACKBOT":
        raise Forbidden("This Slack account is a bot.")
    if member.get("is_restricted") or member.get("is_ultra_restricted"):
        raise Forbidden("This Slack account is a guest of the workspace.")
    if member.get("deleted"):
        raise Forbidden("This Slack account is deactivated.")
    email = member.get("profile", {}).get("email")
    # Slack does not send the flag for every member.
    if not email or member.get("is_email_confirmed") is False:
        raise Forbidden("This Slack account has no verified email address.")
    match _people_with(email):
        case [person]:
            return person
        case []:
            raise Forbidden("No active person in Secondkey has this Slack account's email address.")
    raise Forbidden("Several people in Secondkey have this Slack account's email address.")


def _people_with(email: str) -> list[User]:
    found = User.objects.filter(email__iexact=email, is_active=True, is_outsider=False)
    # PostgreSQL's comparison also takes a dotless i for an i.
    return [person for person in found if person.email.lower() == email.lower()] if email else []


def _digest(person: User) -> str:
    return exactjson.digest(person.email.lower())


def _locked(person: User) -> SlackAccount:
    return SlackAccount.objects.select_for_update().get_or_create(person=person)[0]


@atomic()
def _store(person: User, *, member_id: str = "", team_id: str = "", problem: str = "") -> SlackAccount:
    account = _locked(person)
    if account.is_undone:
        return account
    if account.member_id != member_id:
        event = "person.slack_linked" if member_id else "person.slack_unlinked"
        trail.record(event, person, actor=SYSTEM, member_id=member_id or account.member_id)
        planning.refresh(Post.objects.filter(person=person).exclude(ts=""))
    account.member_id, account.team_id, account.problem = member_id, team_id, problem
    account.email_digest, account.checked_at = _digest(person), timezone.now()
    account.save()
    return account
