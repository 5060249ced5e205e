from django.db import models


class Kind(models.TextChoices):
    ACTION = "action"


class State(models.TextChoices):
    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"
    EXPIRED = "expired"
    CANCELLED = "cancelled"


class Execution(models.TextChoices):
    UNCLAIMED = "unclaimed", "Not run yet"
    CLAIMED = "claimed", "Running"
    SUCCEEDED = "succeeded", "Succeeded"
    FAILED = "failed", "Failed"
    UNKNOWN = "unknown", "Outcome unknown"
    VOID = "void", "Never ran"
