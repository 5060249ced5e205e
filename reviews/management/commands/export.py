from typing import Any

from django.core.management import BaseCommand, CommandParser

from accounts.models import User
from core.periods import OrderedPeriod
from reviews.records import decisions


class Command(BaseCommand):
    help = "Write the reviews that were decided in a period as JSON Lines, with their secrets masked."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("what", choices=["decisions"])
        OrderedPeriod.add_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        as_an_auditor = User(is_auditor=True)
        for line in decisions.lines(OrderedPeriod.from_options(options), as_an_auditor):
            self.stdout.write(line, ending="")
