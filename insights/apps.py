from django.apps import AppConfig


class InsightsConfig(AppConfig):
    name = "insights"

    def ready(self) -> None:
        from insights import counting  # noqa: F401  It registers itself with the sweep and the workers.
