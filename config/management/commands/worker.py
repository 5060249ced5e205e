from typing import Any

from config import background
from config.management.base import CeleryCommand


class Command(CeleryCommand):
    help = "Run a Celery worker, for use with BROKER_URL. Any number can run."

    def handle(self, *args: Any, **options: Any) -> None:
        self.announce("worker")
        background.run_worker()
