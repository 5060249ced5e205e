"""Who must approve a call, and by when."""

from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from django.conf import settings

from accounts.models import REVIEWERS, User


class Verdict(NamedTuple):
    rule: str
    approvers: dict[str, int]
    timeout: timedelta
    on_timeout: str = "expire"
    escalate_to: dict[str, int] | None = None


def judge() -> Verdict:
    return Verdict("default", {REVIEWERS: 1}, settings.SECONDKEY_REVIEW_TIMEOUT)


def dead_ends() -> Iterator[str]:
    """Routes that too few people could decide."""
    return shortages("The default", judge().approvers)


def shortages(route: str, approvers: dict[str, int]) -> Iterator[str]:
    for role, needed in approvers.items():
        holders = User.objects.filter(groups__name=role, is_active=True).count()
        if holders < needed:
            yield f'{route} needs {needed} of "{role}", but {holders} active people hold that role.'
