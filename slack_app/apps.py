from django.apps import AppConfig


class SlackAppConfig(AppConfig):
    name = "slack_app"
    verbose_name = "Slack"

    def ready(self) -> None:
        from slack_app import clicks, planning, posting  # noqa: F401 (register their jobs)
