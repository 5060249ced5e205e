from typing import Any

from config import background
from config.celery import app
from config.management.base import CeleryCommand


class Command(CeleryCommand):
    help = "Run a Celery worker, for use with BROKER_URL. Any number can run."

    def handle(self, *args: Any, **options: Any) -> None:
        self.announce("worker")
        app.Worker(quiet=True, redirect_stdouts=False, **background.worker_options()).start()
