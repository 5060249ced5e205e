"""The emails with a link to set a password: an invitation, and a reset."""

from datetime import timedelta
from typing import Any

from django.dispatch import receiver
from django.utils import timezone

from accounts import invitations
from accounts.models import User
from accounts.sign_in.passwords import reset_requested
from audit.models import Event
from notifications import outbox
from notifications.models import Delivery
from notifications.notices import Content, letter, register

NOTICE = "person.reset_requested"
PAUSE = timedelta(minutes=5)  # The least time between two mails to one person, since anyone can ask for one.


@receiver(reset_requested)
def _queue(person: User, **_: Any) -> None:
    if not Delivery.objects.filter(
        notice=NOTICE, recipient=person, created_at__gt=timezone.now() - PAUSE
    ).exists():
        outbox.notify(NOTICE, person, [person])


@register(NOTICE)
def reset(person_id: str, person: User) -> Content:
    return letter(
        "Reset your password",
        "Account",
        f'Someone asked to reset the password of "{person}". If that was not you, ignore this email.',
        next_step="The link works once, for three days.",
        button=("Choose a password", invitations.password_link(person)),
    )


@receiver(invitations.invited)
def _queue_invitation(person: User, event: Event, **_: Any) -> None:
    outbox.notify(event.type, event, [person])


@register("person.invited")
def invitation(event_id: str, person: User) -> Content | None:
    event = Event.objects.get(pk=event_id)
    since = Event.objects.about(person).filter(pk__gt=event.pk)
    if since.filter(type__in=["person.password_set", "person.invited"]).exists():
        return None
    if person.signed_out_at and person.signed_out_at > event.created_at:
        return None
    who = event.actor_name if event.actor_kind == "person" else "An administrator"
    if person.last_login:
        title, news = "Choose a new password for Secondkey", f"{who} sent you a link to set a new password."
    else:
        title = "You are invited to Secondkey"
        news = f"{who} made you an account in Secondkey, where people approve what AI agents ask to do."
    return letter(
        title,
        "Account",
        f'{news} Your username is "{person}".',
        next_step="The link works once, for three days.",
        button=("Choose a password", invitations.password_link(person)),
    )
