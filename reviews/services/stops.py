"""What keeps an approved action from starting: the stop switch, or a pending review with `hold_run`."""

from collections.abc import Sequence
from uuid import UUID

from django.db.models import QuerySet

from accounts.models import Agent
from audit import trail
from audit.actors import Actor
from calls import executor
from calls.owners import Delay
from core import snapshot
from core.db import locks
from core.db.prepared import Prepared
from core.db.transactions import atomic
from core.errors import Conflict
from core.validation import check_length
from reviews.models import Review, State, Stop


@atomic()
def stop(agent: Agent | None, *, actor: Actor, reason: str = "") -> Stop:
    """Turn the stop switch on for one agent, or for everything if `agent` is None."""
    check_length("reason", reason)
    locks.advisory_lock("stops")
    switch, created = Stop.objects.get_or_create(
        agent=agent, defaults={"reason": reason, "created_by": actor.name}
    )
    if created:
        trail.record("stop.set", switch, actor=actor, of=str(switch), reason=reason)
    return switch


@atomic()
def lift(agent: Agent | None, *, actor: Actor, reason: str = "") -> bool:
    check_length("reason", reason)
    switch = Stop.objects.select_for_update().filter(agent=agent).first()
    if switch:
        trail.record("stop.lifted", switch, actor=actor, of=str(switch), reason=reason)
        switch.delete()
        executor.wake_parked()
    return bool(switch)


def stopped(agent_id: int | None, *, calling: str = "") -> Conflict | None:
    """Return an error if a stop covers this agent, or the agent that a step is `calling`."""
    applying = (
        each
        for each in _switches()
        if not each.agent or each.agent_id == agent_id or each.agent.name == calling
    )
    switch = next(applying, None)
    if switch is None:
        return None
    return Conflict(f"The stop switch is on for {switch}. {switch.reason}".strip(), code="stopped")


def blocks_run(proposer: str, run_id: str) -> Conflict | None:
    if not (run_id and _blocking_reviews(proposer, run_id)):
        return None
    refusal = Conflict("Another review holds this run until it is decided.", code="run_held")
    refusal.retry_after = 2
    return refusal


def obstacle(review: Review) -> Conflict | None:
    return stopped(review.agent_id) or blocks_run(review.proposer, review.run_id)


def delay_for(obstacle: Conflict) -> Delay:
    return Delay(is_stop=obstacle.code == "stopped")


@snapshot.part(Stop, Agent)
def _switches() -> Sequence[Stop]:
    return list(Stop.objects.select_related("agent"))


@Prepared
def _blocking_reviews(proposer: str, run_id: str) -> QuerySet[Review, UUID]:
    holding = Review.objects.filter(state=State.PENDING, hold_run=True, proposer=proposer, run_id=run_id)
    return holding.values_list("pk", flat=True)[:1]
