from django.apps import AppConfig


class MarketplaceConfig(AppConfig):
    name = "marketplace"

    def ready(self) -> None:
        # These register themselves with the outbox, the reviews app and the sweep.
        from marketplace import belongings, guard, notices, subject  # noqa: F401
        from marketplace.services import halting  # noqa: F401
