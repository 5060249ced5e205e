"""The policy in force, and replacing it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any
from uuid import UUID

from accounts import directory
from accounts.models import FormerRoleName, Role, User
from audit import trail
from audit.actors import Actor
from core import comments, exactjson, snapshot
from core.db import locks
from core.db.transactions import atomic
from core.errors import Conflict, Invalid
from reviews.models import PolicyVersion
from reviews.policy import document
from reviews.policy.rules import Effect, Policy, Rule


@snapshot.part(PolicyVersion, Role, FormerRoleName)
def current() -> Policy:
    stored = compiled(PolicyVersion.objects.values_list("pk", flat=True).first())
    return _with_current_roles(stored, directory.renamed_roles.load())


def as_saved(version_id: UUID | None) -> Policy:
    """An earlier version, with today's names for its roles."""
    return _with_current_roles(compiled(version_id), directory.renamed_roles())


def _with_current_roles(policy: Policy, renamed: Mapping[str, str]) -> Policy:
    """A policy may name a role as it was called before a renaming."""

    def updated(rule: Rule) -> Rule:
        approvers = directory.with_current_names(rule.route.approvers, renamed)
        escalate_to = directory.with_current_names(rule.route.escalate_to or {}, renamed) or None
        return replace(rule, route=rule.route._replace(approvers=approvers, escalate_to=escalate_to))

    if not renamed:
        return policy
    return replace(policy, rules=list(map(updated, policy.rules)), default=updated(policy.default))


@lru_cache(maxsize=4)
def compiled(version_id: UUID | None) -> Policy:
    """Cached, because compiling is slow and most changes to the configuration leave the policy alone."""
    if version_id is None:
        return document.read({})
    stored = PolicyVersion.objects.get(pk=version_id)
    return document.read(stored.document, version=stored.number)


def check(draft: Any) -> Policy:
    return _with_current_roles(document.read(draft, roles=directory.role_ids()), directory.renamed_roles())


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
    active, approvers = User.objects.filter(is_active=True), directory.with_current_names(approvers)
    active = active.filter(is_auditor=False)
    short = {
        role: count
        for role in approvers
        if (count := active.filter(groups__name=role).count()) < approvers[role]
    }
    for role, holders in short.items():
        who = "1 active person holds" if holders == 1 else f"{holders} active people hold"
        yield f'{route} needs {approvers[role]} of "{role}", but {who} that role.'
    needed = sum(approvers.values())
    if not short and (people := active.filter(groups__name__in=approvers).distinct().count()) < needed:
        yield f"{route} needs {needed} different people, but its roles have only {people} between them."
