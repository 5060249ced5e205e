from django.db import models

# The `error` of a step that is still running.
RESULT_HELD = "The call has been made. A person has yet to release what came back."


class RunState(models.TextChoices):
    RUNNING = "running"
    WAITING = "waiting"
    BLOCKED = "blocked"
    COMPLETED = "completed"
    REJECTED = "rejected"
    EXPIRED = "expired"
    FAILED = "failed"
    CANCELLED = "cancelled"


class StepState(models.TextChoices):
    PENDING = "pending", "Not started"
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    UNKNOWN = "unknown", "Outcome unknown"
    BLOCKED = "blocked"  # Its sub-run is blocked.
    SUCCEEDED = "succeeded"
    SKIPPED = "skipped"
    REJECTED = "rejected"
    EXPIRED = "expired"
    FAILED = "failed"
    CANCELLED = "cancelled"


OPEN = [RunState.RUNNING, RunState.WAITING, RunState.BLOCKED]


class Place(models.TextChoices):
    """An item needs one of its step's `max_parallel` places to start, and to make a call."""

    WANTED = "wanted"
    TAKEN = "taken"
