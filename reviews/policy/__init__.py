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


def judge() -> Verdict:
    return Verdict("default", {REVIEWERS: 1}, settings.SECONDKEY_REVIEW_TIMEOUT)


def dead_ends() -> Iterator[str]:
    """Routes that too few people could decide."""
    for role, needed in judge().approvers.items():
        holders = User.objects.filter(groups__name=role, is_active=True).count()
        if holders < needed:
            yield f'Reviews go to {needed} of "{role}", but {holders} active people hold that role.'
