from typing import Any

from config.celery import app
from config.management.base import CeleryCommand


class Command(CeleryCommand):
    help = "Run Celery's beat, which starts the sweep every second. For use with BROKER_URL."

    def handle(self, *args: Any, **options: Any) -> None:
        self.announce("beat")
        app.Beat(quiet=True, redirect_stdouts=False, scheduler_cls=app.conf.beat_scheduler).run()
