from typing import Any

from django.apps import AppConfig
from django.core.management import call_command
from django.db.models.signals import post_migrate


class OperationsConfig(AppConfig):
    name = "operations"

    def ready(self) -> None:
        from operations import health, retention  # noqa: F401 (register with the sweep)

        post_migrate.connect(_create_cache_table, sender=self)


def _create_cache_table(**_: Any) -> None:
    call_command("createcachetable", verbosity=0)
