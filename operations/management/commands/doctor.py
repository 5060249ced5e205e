from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from operations import doctor


class Command(BaseCommand):
    help = "Check the database, the broker, the sweep, mail, and that every route has people."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--mail-to", default="", metavar="ADDRESS", help="Also send a test message.")

    def handle(self, *args: Any, mail_to: str, **options: Any) -> None:
        failed: list[str] = []
        for name, finding in doctor.examine(mail_to):
            self.stdout.write(f"{finding.level:8} {name:9} {finding.text}")
            if finding.level == doctor.FAILED and name not in failed:
                failed.append(name)
        if failed:
            raise CommandError(f"Something is wrong with: {', '.join(failed)}.")
