from django.apps import AppConfig


class CallsConfig(AppConfig):
    name = "calls"

    def ready(self) -> None:
        from calls import executor  # noqa: F401 (registers its job, and with the sweep)
