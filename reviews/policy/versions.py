"""The policy in force, and replacing it."""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any
from uuid import UUID

from accounts.models import Role, User
from audit import trail
from audit.actors import Actor
from core import comments, exactjson, snapshot
from core.db import locks
from core.db.transactions import atomic
from core.errors import Conflict, Invalid
from reviews.models import PolicyVersion
from reviews.policy import document
from reviews.policy.rules import Effect, Policy


@snapshot.part(PolicyVersion)
def current() -> Policy:
    return compiled(PolicyVersion.objects.values_list("pk", flat=True).first())


@lru_cache(maxsize=4)
def compiled(version_id: UUID | None) -> Policy:
    """Cached, because compiling is slow and most changes to the configuration leave the policy alone."""
    if version_id is None:
        return document.read({})
    stored = PolicyVersion.objects.get(pk=version_id)
    return document.read(stored.document, version=stored.number)


def check(draft: Any) -> Policy:
    return document.read(draft, roles=set(Role.objects.values_list("name", flat=True)))


@atomic()
def save(draft: Any, *, actor: Actor, based_on: int | None = None, source: str = "") -> PolicyVersion | None:
    """Save a new version, unless only its text changed. `services.rejudging` applies it to open calls.

    `source` is the draft as it was written. Without one, the comments on what remains are carried over.
    """
    if failures := list(document.failed_tests(check(draft))):
        raise Invalid.listing(failures, code="policy_test_failed")
    locks.advisory_lock("policy")
    latest = PolicyVersion.objects.first()
    number = latest.number if latest else 0
    if based_on not in (None, number):
        raise Conflict(
            f"The policy was changed meanwhile, and is now at version {number}.", code="stale_policy"
        )
    if latest and exactjson.same(latest.document, draft or {}):
        if source and source != latest.text:
            PolicyVersion.objects.filter(pk=latest.pk).update(source=source)
            trail.record("policy.commented", latest, actor=actor, version=number)
        return None
    source = source or comments.rewrite(latest.source if latest else "", draft or {})
    version = PolicyVersion.objects.create(
        number=number + 1, document=draft or {}, source=source, created_by=actor.name
    )
    trail.record(
        "policy.changed", version, actor=actor, version=version.number, digest=exactjson.digest(draft)
    )
    return version


def approver_shortages(policy: Policy | None = None) -> Iterator[str]:
    """Yield a warning for each rule that needs more approvers than there are."""
    # Many rules name the same people, so they are counted once.
    counted = cache(lambda seats: list(shortages("", dict(seats))))
    for rule in (policy or current()).every_rule():
        if rule.effect == Effect.REVIEW:
            for seats in (rule.route.approvers, rule.route.escalate_to or {}):
                yield from (f'The rule "{rule.name}"{said}' for said in counted(tuple(seats.items())))


def shortages(route: str, approvers: dict[str, int]) -> Iterator[str]:
    active = User.objects.filter(is_active=True)
    short = {
        role: count
        for role in approvers
        if (count := active.filter(groups__name=role).count()) < approvers[role]
    }
    for role, holders in short.items():
        yield f'{route} needs {approvers[role]} of "{role}", but {holders} active people hold that role.'
    needed = sum(approvers.values())
    if not short and (people := active.filter(groups__name__in=approvers).distinct().count()) < needed:
        yield f"{route} needs {needed} different people, but its roles have only {people} between them."
