from django.apps import AppConfig
from django.db.models.signals import post_migrate, pre_migrate


class CoreConfig(AppConfig):
    name = "core"

    def ready(self) -> None:
        from core import snapshot
        from core.db import patience

        pre_migrate.connect(patience.wait_without_limit, sender=self)
        # SQLite drops a table's triggers when a migration rebuilds it, so they are made anew each time.
        pre_migrate.connect(snapshot.stop_watching, sender=self)
        post_migrate.connect(snapshot.start_watching, sender=self)
        post_migrate.connect(patience.wait_as_usual, sender=self)
