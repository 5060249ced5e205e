"""Grants, or auto-approval: a reviewer approves in advance the later calls of one node or run."""

from datetime import timedelta
from uuid import UUID

from django.db.models import F, Q
from django.utils import timezone

from accounts.models import Agent, User
from audit import trail
from audit.actors import Actor
from core.configuration import find
from core.db.transactions import atomic
from core.errors import Forbidden, Invalid, NotFound, suggest
from reviews import access
from reviews.models import Grant, Review, State
from reviews.policy import versions
from reviews.policy.rules import DEFAULT, Effect
from tools import registry
from tools.models import Tool

SCOPES = ["node", "run"]


@atomic()
def give(
    *,
    actor: User,
    agent: str,
    tool: str,
    run_id: str,
    node_id: str = "",
    rule: str = DEFAULT,
    lifetime_seconds: int | None = None,
    review: Review | None = None,
) -> Grant:
    """`review` is the one with whose approval it is given."""
    policy = versions.current()
    named = policy.named(rule)
    if not named or named.effect != Effect.REVIEW:
        reviewing = [each.name for each in policy.every_rule() if each.effect == Effect.REVIEW]
        raise Invalid.at("rule", f'There is no review rule "{rule}". {suggest(rule, reviewing)}')
    if not _can_approve_alone(named.route.approvers, actor):
        raise Forbidden(f'You could not approve a call under the rule "{rule}" alone.', code="not_alone")
    if Tool.objects.filter(name=tool, requires_approval=True).exists():
        raise Invalid.at("tool", "Every call to this tool needs a person.")
    lifetime = min(timedelta(seconds=lifetime_seconds or 2**31), policy.grant_lifetime)
    scope = {"tool": tool, "rule": rule, "run_id": run_id, "node_id": node_id}
    grant = Grant.objects.create(
        giver=actor,
        agent=review.agent if review else find(Agent, agent, "agent"),
        destination=review.destination if review else registry.destination_of_tool(tool).digest,
        review=review,
        expires_at=timezone.now() + lifetime,
        **scope,
    )
    trail.record("grant.given", grant, actor=actor.actor, agent=agent, **scope)
    return grant


def give_with_vote(review: Review, scope: str, *, actor: User) -> Grant:
    if scope not in scopes_on_offer(review, actor):
        needs = "a run_id and a node_id" if scope == "node" else "a run_id"
        message = f"This needs an agent's call with {needs}, which you could approve alone."
        raise Invalid.at("auto_approve", message, code="not_grantable")
    node_id = review.node_id if scope == "node" else ""
    return give(
        actor=actor,
        agent=review.agent_name,
        tool=review.tool,
        rule=review.rule,
        run_id=review.run_id,
        node_id=node_id,
        review=review,
    )


def revoke_given_with(review: Review, *, actor: User) -> None:
    for grant in Grant.objects.live().filter(review=review, giver=actor):
        revoke(grant.pk, actor=actor)


def revoke_all_given_with(review: Review, *, actor: Actor) -> None:
    for grant in Grant.objects.live().select_for_update().filter(review=review):
        _end(grant, actor)


def scopes_on_offer(review: Review, person: User) -> list[str]:
    if (
        not review.traits.can_be_granted
        or not review.run_id
        or not _can_approve_alone(review.approvers, person)
    ):
        return []
    rule = versions.current().named(review.rule)
    if not (rule and rule.effect == Effect.REVIEW and _can_approve_alone(rule.route.approvers, person)):
        return []
    if Tool.objects.filter(name=review.tool, requires_approval=True).exists():
        return []
    return SCOPES if review.node_id else ["run"]


@atomic()
def revoke(grant_id: UUID, *, actor: User) -> Grant:
    grant = Grant.objects.visible_to(actor).select_for_update().filter(pk=grant_id).first()
    if grant is None:
        raise NotFound("There is no such grant, or it is not yours.")
    if not grant.revoked_at:
        _end(grant, actor.actor)
    return grant


def _end(grant: Grant, actor: Actor) -> None:
    grant.revoked_at = timezone.now()
    grant.save(update_fields=["revoked_at"])
    trail.record("grant.revoked", grant, actor=actor)


def use_for(review: Review) -> Grant | None:
    """Find a grant that approves this new review, and count the use.

    A grant works only while its giver could approve the review alone.
    """
    if not review.run_id:
        return None
    scope = {"agent": review.agent, "tool": review.tool, "rule": review.rule, "run_id": review.run_id}
    # A grant that came with a vote counts only while that review is approved.
    standing = Grant.objects.live().filter(Q(review=None) | Q(review__state=State.APPROVED))
    for grant in standing.filter(
        Q(node_id="") | Q(node_id=review.node_id), destination=review.destination, **scope
    ):
        giver = grant.giver
        could = (
            giver.is_active
            and _can_approve_alone(review.approvers, giver)
            and not access.vote_refusal(review, giver)
        )
        # The update waits for a revocation in progress, and then finds nothing.
        if could and Grant.objects.live().filter(pk=grant.pk).update(uses=F("uses") + 1):
            return grant
    return None


def _can_approve_alone(approvers: dict[str, int], person: User) -> bool:
    return sum(approvers.values()) == 1 and next(iter(approvers)) in person.roles
