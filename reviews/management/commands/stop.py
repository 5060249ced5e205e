from typing import Any

from django.core.management import BaseCommand, CommandParser

from accounts.management.base import named
from accounts.models import Agent
from audit.actors import COMMAND_LINE
from reviews.services import stops


class Command(BaseCommand):
    help = "Refuse new calls and claims, and hold workflow steps, for one agent or for everything."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--agent", metavar="NAME", help="Default: everything.")
        parser.add_argument("--reason", default="")
        parser.add_argument("--lift", action="store_true", help="Lift the stop instead.")

    def handle(self, *args: Any, agent: str | None, reason: str, lift: bool, **options: Any) -> None:
        target = None if agent is None else named(Agent, agent, or_inactive=True)
        if not lift:
            self.stdout.write(f"Stopped {stops.stop(target, actor=COMMAND_LINE, reason=reason)}.")
        elif stops.lift(target, actor=COMMAND_LINE, reason=reason):
            self.stdout.write(f"Lifted the stop on {target or 'everything'}.")
        else:
            self.stdout.write(f"There was no stop on {target or 'everything'}.")
