from django.apps import AppConfig


class WorkflowsConfig(AppConfig):
    name = "workflows"
    verbose_name = "Automation"

    def ready(self) -> None:
        # These register themselves with the outbox, the reviews app, the executor and the sweep.
        from workflows import belongings, notices, subjects  # noqa: F401
        from workflows.engine import calling  # noqa: F401
        from workflows.services import schedules  # noqa: F401
