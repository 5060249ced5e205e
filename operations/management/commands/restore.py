from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from core.errors import Problem
from operations import backups, recovery


class Command(BaseCommand):
    help = "Load a backup into an empty database. Start the server only afterwards."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument(
            "--nothing-ran-since",
            action="store_true",
            help="The old server was stopped before the backup, as for a move.",
        )

    def handle(self, *args: Any, file: Path, nothing_ran_since: bool, **options: Any) -> None:
        try:
            taken_at = backups.restore(file, stopped=not nothing_ran_since)
        except Problem as problem:
            raise CommandError(f"Nothing was restored. {problem.detail}") from None
        self.stdout.write(f"Restored the backup of {taken_at:%d %b %Y, %H:%M} UTC.")
        if not nothing_ran_since:
            count = recovery.mark_open_work_unknown(taken_at)
            self.stdout.write(
                f"{count:,} call(s) that may have run since are marked unknown, and the stop switch is on.\n"
                "Pending reviews may have been decided and run since, and revoked keys work again.\n"
                'Check those, then run "secondkey stop --lift".'
            )
