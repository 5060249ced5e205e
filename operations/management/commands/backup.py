from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from core.errors import Problem
from operations import backups


class Command(BaseCommand):
    help = (
        "Write every row to one file, which either kind of database can restore. Safe while the server runs."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        try:
            count = backups.write(file)
        except (Problem, OSError) as error:
            raise CommandError(f"No backup was made. {error}") from None
        self.stdout.write(
            f"Wrote {count:,} rows to {file}. It holds payloads and signing secrets, so keep it safe."
        )
