"""The email with a link to reset a password."""

from datetime import timedelta
from typing import Any

from django.dispatch import receiver
from django.utils import timezone

from accounts import invitations
from accounts.models import User
from accounts.sign_in.passwords import reset_requested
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
