from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from audit.actors import COMMAND_LINE
from config import configuration
from core.errors import Invalid
from operations import database


class Command(BaseCommand):
    help = "Migrate, then load a configuration file (YAML or JSON). All or nothing, and safe to repeat."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument(
            "--dry-run", action="store_true", help="Show what would change, and change nothing."
        )

    def handle(self, *args: Any, file: Path, dry_run: bool, **options: Any) -> None:
        database.migrate()
        try:
            report = configuration.apply(file, actor=COMMAND_LINE, dry_run=dry_run)
        except Invalid as error:
            raise CommandError(f"{file} was not applied, and nothing changed.{error.as_lines()}") from None
        for change in report.changes:
            self.stdout.write(str(change))
            for line in report.policy_changes if change.subject == "policy" else ():
                self.stdout.write(f"  {line}")
        if report.impact.counts or any(change.subject == "policy" for change in report.changes):
            self.stdout.write(str(report.impact))
        if not report.changes:
            self.stdout.write("Nothing to change.")
        elif dry_run:
            self.stdout.write("This was a dry run: nothing was saved.")
        for warning in report.warnings:
            self.stderr.write(f"Warning: {warning}", self.style.WARNING)
