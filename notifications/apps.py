from django.apps import AppConfig


class NotificationsConfig(AppConfig):
    name = "notifications"
    verbose_name = "Outbox"

    def ready(self) -> None:
        from notifications import passwords, receivers, sending  # noqa: F401 (register their notices and jobs)
