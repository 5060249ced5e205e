import os

from django.conf import settings
from django.core.management import BaseCommand, CommandError

from config import background  # noqa: F401 (connects Celery's signals)


class CeleryCommand(BaseCommand):
    def announce(self, role: str) -> None:
        if not settings.SECONDKEY_BROKER_URL:
            raise CommandError(f'Set BROKER_URL first. Without it, "secondkey serve" runs the {role} itself.')
        self.stdout.write(f"Secondkey's {role} is running as process {os.getpid()}.")
        self.stdout.flush()
