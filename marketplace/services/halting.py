"""Cancelling an installation's open work.

The guard refuses everything from the moment that the cause is committed. The work is then cancelled piece by
piece, each under its own lock, and the sweep finishes that if this process dies.
"""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from django.db.models import Q, QuerySet

from audit import trail
from audit.actors import SYSTEM, Actor
from core import sweep
from core.db.transactions import atomic
from core.errors import Conflict
from marketplace.guard import ManifestGuard
from marketplace.models import Installation
from notifications import outbox
from reviews.models import Review, State
from reviews.services import decisions, locking
from workflows.models import Run
from workflows.services import runs
from workflows.states import OPEN


def begin(installations: QuerySet[Installation], cause: str, *, actor: Actor, **data: Any) -> None:
    """Mark installations for halting, in the transaction that quarantines, revokes or removes them.

    The update waits for any proposal or start that is under way.
    """
    affected = Installation.objects.filter(pk__in=installations.values("pk"), removed_at=None)
    for installation in affected.order_by("pk"):
        installation.needs_halting = True
        installation.save(update_fields=["needs_halting"])
        event = trail.record_now(f"installation.{cause}", installation, actor=actor, **data)
        if cause != "removed":
            outbox.notify("installation.halted", event, installation.contacts)


def finish(installations: QuerySet[Installation], *, actor: Actor = SYSTEM) -> None:
    for installation in installations.filter(needs_halting=True):
        while work := _work_left(installation.pk):
            for row, reason in work:
                _cancel(row, reason, actor)


def check_finished(installations: QuerySet[Installation]) -> None:
    """Refuse while open work is still being cancelled. Otherwise that work could run again."""
    if installations.filter(needs_halting=True).exists():
        refusal = Conflict("Its open work is still being cancelled. Try again in a moment.", code="halting")
        refusal.retry_after = 2
        raise refusal


@atomic()
def _work_left(installation_id: int) -> list[tuple[Run | Review, str]]:
    # Under the lock, so that a halt that begins just now is not marked as finished.
    installation = Installation.objects.select_for_update(no_key=True).get(pk=installation_id)
    if not (work := list(_open_work(installation))):
        installation.needs_halting = False
        installation.save(update_fields=["needs_halting"])
    return work


def _open_work(installation: Installation) -> Iterator[tuple[Run | Review, str]]:
    pins = list(installation.pins.select_related("submission", "version").order_by("pk"))
    for pin, following in zip_longest(pins, pins[1:]):
        if not (halt := ManifestGuard(installation, pin.submission).halt()):
            continue
        if pin.version:
            runs_of_it = Run.objects.filter(workflow=pin.version.workflow_id, version=pin.version)
        else:
            # An external agent's reviews name no version, so use the one that was installed at the time.
            own = Q(agent=installation.agent, created_at__gte=pin.created_at)
            own &= Q(created_at__lt=following.created_at) if following else Q()
            runs_of_it = Run.objects.filter(own, parent_step=None)
            reviews = Review.objects.filter(own, subject_type="")
            unused = reviews.filter(state=State.PENDING) | reviews.open_calls()
            yield from ((each, halt.detail) for each in unused.only("pk"))
        yield from ((run, halt.detail) for run in runs_of_it.filter(state__in=OPEN).only("root_id"))


def _cancel(row: Run | Review, reason: str, actor: Actor) -> None:
    if isinstance(row, Run):
        runs.halt(row, actor=actor, reason=reason)
    else:
        with locking.locked(row.pk, seen_by=None) as review:
            decisions.withdraw(review, actor=actor, reason=reason)


@sweep.register
def _finish_interrupted() -> None:
    unfinished = Installation.objects.filter(needs_halting=True).values_list("pk", flat=True)
    sweep.each(list(unfinished), lambda pk: finish(Installation.objects.filter(pk=pk)))
