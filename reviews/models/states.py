from django.db import models


class Kind(models.TextChoices):
    ACTION = "action", "An agent's call"
    QUESTION = "question", "An agent's question"
    STEP = "step", "A workflow's call"
    APPROVAL = "approval", "A workflow's approval step"
    SUBMISSION = "submission", "A version for the marketplace"
    RESULT = "result", "What a call returned"


class OnTimeout(models.TextChoices):
    EXPIRE = "expire"
    ESCALATE = "escalate"
    APPROVE = "approve"


class State(models.TextChoices):
    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"
    EXPIRED = "expired"
    CANCELLED = "cancelled"


class VoidReason(models.TextChoices):
    NOT_CLAIMED = "not_claimed", "it was not used in time"
    POLICY_CHANGED = "policy_changed", "the policy has changed"
    TOOL_CHANGED = "tool_changed", "the tool has changed"
    FACTS_CHANGED = "facts_changed", "the facts have changed"


class Execution(models.TextChoices):
    UNCLAIMED = "unclaimed", "Not run yet"
    CLAIMED = "claimed", "Running"
    SUCCEEDED = "succeeded", "Succeeded"
    FAILED = "failed", "Failed"
    UNKNOWN = "unknown", "Outcome unknown"
    VOID = "void", "Never ran"
