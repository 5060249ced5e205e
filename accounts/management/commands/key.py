from typing import Any

from django.core.management import BaseCommand, CommandParser

from accounts import keys
from accounts.management.base import named
from accounts.models import Agent, User
from audit.actors import COMMAND_LINE
from core import durations


class Command(BaseCommand):
    help = "Print a new API key. It cannot be shown again."

    def add_arguments(self, parser: CommandParser) -> None:
        holder = parser.add_mutually_exclusive_group(required=True)
        holder.add_argument("--agent", metavar="NAME")
        holder.add_argument("--user", metavar="NAME")
        parser.add_argument("--label", default="", help="Where the key is used.")
        parser.add_argument("--expires", type=durations.parse, metavar="90d", help="Default: never.")

    def handle(self, *args: Any, agent: str | None, user: str, label: str, **options: Any) -> None:
        holder = named(User, user, key="username") if agent is None else named(Agent, agent)
        self.stdout.write(
            keys.issue(holder, actor=COMMAND_LINE, label=label[:100], lifetime=options["expires"])
        )
