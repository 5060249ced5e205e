from typing import Any

from django.contrib.auth.management.commands import changepassword
from django.core.management import CommandError

from accounts.management.base import named
from accounts.models import User
from audit import trail
from audit.actors import COMMAND_LINE


class Command(changepassword.Command):
    """Django's command, with an audit event."""

    def handle(self, *args: Any, **options: Any) -> str | None:
        if not options["username"]:
            raise CommandError("Name the person.")
        person = named(User, options["username"], key="username", or_inactive=True)
        said = super().handle(*args, **options)
        trail.record("person.password_set", person, actor=COMMAND_LINE)
        return said
