"""One-time links: for the first administrator, and for a person to set a password."""

from datetime import timedelta
from typing import Any

from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.core import signing
from django.dispatch import Signal
from django.utils.http import urlsafe_base64_encode

from accounts.models import REVIEWERS, Role, User
from audit import trail
from audit.actors import Actor
from core.db.transactions import atomic
from core.errors import Conflict
from core.links import link

FIRST_RUN = "first-run"
FIRST_RUN_LIFETIME = timedelta(days=1)

# Sent with `person` and `event`. The outbox, which is above this app, mails the link.
invited = Signal()


class PasswordTokens(PasswordResetTokenGenerator):
    """Deactivating a person ends their links, and reactivating them does not bring any back."""

    def check_token(self, user: Any, token: str | None) -> bool:
        return user.is_active and super().check_token(user, token)

    def _make_hash_value(self, user: Any, timestamp: int) -> str:
        return super()._make_hash_value(user, timestamp) + user.sign_out_stamp


tokens = PasswordTokens()


@atomic()
def invite(person: User, *, actor: Actor) -> str:
    """Email a link that sets their password, if they have an address. Return a link too."""
    if not person.is_active:
        raise Conflict(f'"{person}" is inactive, so a link would not work. Make them active first.')
    invited.send(None, person=person, event=trail.record_now("person.invited", person, actor=actor))
    return password_link(person)


def password_link(person: User) -> str:
    """The link stops working once the password is set, because its token includes the old password."""
    encoded = urlsafe_base64_encode(str(person.pk).encode())
    return link("invitation", encoded, tokens.make_token(person))


def first_run_link() -> str:
    return link("first-run", signing.dumps(1, salt=FIRST_RUN))


def is_first_run(token: str) -> bool:
    try:
        signing.loads(token, salt=FIRST_RUN, max_age=FIRST_RUN_LIFETIME)
    except signing.BadSignature:
        return False
    return not User.objects.exists()


@atomic()
def create_first_administrator(person: User) -> None:
    # Locking the role makes two uses of the link take turns.
    reviewers = Role.objects.select_for_update().get(name=REVIEWERS)
    if User.objects.exists():
        raise Conflict("The first administrator exists already.")
    person.is_superuser = True
    trail.save(person, actor=Actor("person", person.username), groups=[reviewers])
