from datetime import timedelta
from typing import Any

from django.core.management import BaseCommand, CommandParser

from audit.actors import COMMAND_LINE
from core import durations
from operations import retention


class Command(BaseCommand):
    help = "Remove the payloads of reviews and runs that ended long ago. The audit trail stays whole."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--older-than", type=durations.parse, required=True, metavar="90d")

    def handle(self, *args: Any, older_than: timedelta, **options: Any) -> None:
        counts = retention.purge(older_than, actor=COMMAND_LINE)
        self.stdout.write(
            f"Emptied {counts['reviews']:,} reviews and {counts['runs']:,} runs, "
            f"and deleted {counts['notices']:,} notices."
        )
        if counts["observations"]:
            self.stdout.write(f"Deleted {counts['observations']:,} observations.")
