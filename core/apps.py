from django.apps import AppConfig
from django.db.models.signals import post_migrate, pre_migrate


class CoreConfig(AppConfig):
    name = "core"

    def ready(self) -> None:
        from core import snapshot

        # SQLite drops a table's triggers when a migration rebuilds it, so they are made anew each time.
        pre_migrate.connect(snapshot.stop_watching, sender=self)
        post_migrate.connect(snapshot.start_watching, sender=self)
