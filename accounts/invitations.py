"""One-time links: for the first administrator, and for a person to set a password."""

from datetime import timedelta

from django.contrib.auth.tokens import default_token_generator
from django.core import signing
from django.utils.http import urlsafe_base64_encode

from accounts.models import REVIEWERS, Role, User
from audit import trail
from audit.actors import Actor
from core.db.transactions import atomic
from core.errors import Conflict
from core.links import link

FIRST_RUN = "first-run"
FIRST_RUN_LIFETIME = timedelta(days=1)


def invite(person: User, *, actor: Actor) -> str:
    trail.record("person.invited", person, actor=actor)
    return password_link(person)


def password_link(person: User) -> str:
    """The link stops working once the password is set, because its token includes the old password."""
    encoded = urlsafe_base64_encode(str(person.pk).encode())
    return link("invitation", encoded, default_token_generator.make_token(person))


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
