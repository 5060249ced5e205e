from typing import Any

from django.core.management import BaseCommand, CommandParser

from accounts import invitations
from accounts.management.base import named
from accounts.models import User
from audit.actors import COMMAND_LINE


class Command(BaseCommand):
    help = "Print a one-time link with which a person sets a password, and email it. It works for three days."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name", help="The person's username.")

    def handle(self, *args: Any, name: str, **options: Any) -> None:
        self.stdout.write(invitations.invite(named(User, name, key="username"), actor=COMMAND_LINE))
