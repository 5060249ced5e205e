from typing import Any

from django.apps import AppConfig
from django.db.models.signals import post_migrate


class AccountsConfig(AppConfig):
    name = "accounts"
    verbose_name = "Set up"

    def ready(self) -> None:
        post_migrate.connect(create_built_in_roles, sender=self)
        from accounts.sign_in import second_factor  # noqa: F401 (connects its signals)


def create_built_in_roles(using: str, **_: Any) -> None:
    # Create them after each migration, as Django does permissions, so that they come back after a flush.
    from accounts.models import BUILT_IN_ROLES, Role

    for name in BUILT_IN_ROLES:
        Role.objects.using(using).get_or_create(name=name)
