"""Self sign-up. The account it makes is an outsider's: it can submit, rate and report, and nothing else."""

from datetime import timedelta

from django.utils import timezone

from accounts.models import User
from audit import trail
from audit.actors import Actor
from core.configuration import assign
from core.db import locks
from core.db.transactions import atomic
from core.errors import TooMany
from notifications import outbox

MAX_UNCONFIRMED_AN_HOUR = 50


@atomic()
def sign_up(username: str, email: str) -> None:
    """The password is set through an emailed link, which proves the address.

    An address that has an account gets no second one, and the caller cannot tell.
    """
    locks.advisory_lock("sign-up")
    unconfirmed = User.objects.filter(is_outsider=True, last_login=None)
    if (
        unconfirmed.filter(created_at__gt=timezone.now() - timedelta(hours=1)).count()
        >= MAX_UNCONFIRMED_AN_HOUR
    ):
        raise TooMany("Too many people have signed up in the last hour. Try again later.")
    person = User()
    person.set_unusable_password()
    assign(person, {"username": username, "email": email, "is_outsider": True}, "")
    if not User.objects.filter(email__iexact=email).exists():
        trail.save(person, actor=Actor("person", username))
        outbox.notify("person.signed_up", person, [person])
