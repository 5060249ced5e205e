"""Sending a signal to a run."""

from collections.abc import Iterator
from typing import Any, NamedTuple
from uuid import UUID, uuid4

from accounts import directory
from accounts.models import Agent, Caller
from audit import trail
from core import exactjson
from core.db.transactions import atomic
from core.errors import Conflict, Forbidden, NotFound, suggest
from reviews import guards
from reviews.services import stops
from workflows import access
from workflows.engine import progress, waits
from workflows.engine.locks import locked_run
from workflows.language.graph import Spec
from workflows.models import Run, Signal, Step, Version, load_version
from workflows.states import RunState, StepState
from workflows.steps import type_of

MAX_KEPT = 100  # Of one name, in one run.
MAX_LISTENERS = 1000
NO_SUCH_RUN = "There is no such run, or it takes no such signal from you."


class Listener(NamedTuple):
    """A step that waits for a signal, and the steps that lead to it from the run that gets the signal."""

    names: tuple[str, ...]
    spec: Spec


def send(run_id: UUID, name: str, *, actor: Caller, data: Any = None, idempotency_key: str = "") -> Signal:
    """End the step that waits for this signal, or keep the signal for a step that is still to come."""
    found = Run.objects.without_large_input().filter(pk=run_id).first()
    if found is None:
        raise NotFound(NO_SUCH_RUN)
    listeners = _open_to(actor, found, name)
    # A timeout commits on its own, since a refusal would roll it back.
    with locked_run(found.pk, found.root_id) as run:
        _apply_timeouts(run, listeners)
    signal = Signal(
        run=found,
        name=name,
        data=data,
        sender=actor.actor.name,
        key_digest=exactjson.digest([actor.actor.kind, actor.actor.id, idempotency_key or uuid4().hex]),
        for_steps=[found.path + "/".join(each.names) for each in listeners],
    )
    with atomic():
        if isinstance(actor, Agent):
            _check_agent(actor, found)
        with locked_run(found.pk, found.root_id) as run:
            return _with_same_key(signal, run) or _accept(signal, run, listeners, actor)


def may_send(caller: Caller, step: Step) -> bool:
    return bool(step.type.signal(step.spec)) and _is_sender(caller, step.spec, step.run)


def _open_to(caller: Caller, run: Run, name: str) -> list[Listener]:
    """The steps that take this signal from this caller. Only a reader of the run learns why none do."""
    named = _listeners(run, run.cached_version, name, {})
    if allowed := [each for each in named if _is_sender(caller, each.spec, run)]:
        return allowed
    if not Run.objects.visible_to(caller).filter(pk=run.pk).exists():
        raise NotFound(NO_SUCH_RUN)
    if named:
        raise Forbidden(f'You are not among the senders of the signal "{name}".', code="not_a_sender")
    own = {each for spec in run.graph.specs.values() if (each := type_of(spec).signal(spec))}
    hint = suggest(name, own) if own else "Inside for_each, send it to the item's own sub-run."
    raise NotFound(f'No step of this run waits for a signal "{name}". {hint}', code="no_such_signal")


def _listeners(run: Run, version: Version, name: str, known: dict[str, list[Listener]]) -> list[Listener]:
    """Also those in its sub-workflows, but not in an item's, since nothing would say which item is meant."""
    found = []
    for spec in version.graph.specs.values():
        if type_of(spec).signal(spec) == name:
            found.append(Listener((spec["id"],), spec))
        elif (inner := type_of(spec).sub_workflow(spec)) and "for_each" not in spec:
            if inner not in known:  # Many steps may name one workflow, at every level.
                known[inner] = _listeners(run, load_version(UUID(run.pinned[inner])), name, known)
            found += [Listener((spec["id"], *each.names), each.spec) for each in known[inner]]
    return found[:MAX_LISTENERS]


def _is_sender(caller: Caller, spec: Spec, run: Run) -> bool:
    if "senders" not in spec:
        return access.may_settle(caller, run)
    senders = spec["senders"]
    if isinstance(caller, Agent):
        return caller.name in senders.get("agents", [])
    role_ids = directory.role_ids()
    holds_a_role = any(directory.holds(caller.pk, role_ids.get(role, 0)) for role in senders.get("roles", []))
    return holds_a_role or (caller.username in senders.get("users", []) and not caller.is_auditor)


def _check_agent(agent: Agent, run: Run) -> None:
    if refusal := stops.stopped(agent.pk):
        raise refusal
    guard = guards.over(agent, lock=True)
    guard.check_running()
    guard.check_workflow(run.name)


def _apply_timeouts(run: Run, listeners: list[Listener]) -> None:
    for step in _steps_of(run, listeners):
        if waits.is_overdue(step):
            waits.time_out(step)
            progress.advance_with_parents(step.run)


def _steps_of(run: Run, listeners: list[Listener]) -> Iterator[Step]:
    """Each listener's step, or the step that would start the sub-run that it is in."""
    for listener in listeners:
        step = run.current_steps[listener.names[0]]
        for name in listener.names[1:]:
            if not step.child:
                break
            step = step.child.current_steps[name]
        yield step


def _with_same_key(signal: Signal, run: Run) -> Signal | None:
    earlier = run.signals.filter(name=signal.name, key_digest=signal.key_digest).first()
    if earlier and not run.purged_at and not exactjson.same(earlier.data, signal.data):
        detail = "This idempotency key was used with different data. Use a new key for each signal."
        raise Conflict(detail, code="idempotency_key_reused")
    return earlier


def _accept(signal: Signal, run: Run, listeners: list[Listener], sender: Caller) -> Signal:
    outermost = run.outermost
    may_resume = outermost.state == RunState.FAILED and not outermost.purged_at
    if not (run.is_open or may_resume):
        raise Conflict(f"This run has ended: it is {run.state}.", code="run_ended", state=run.state)
    steps = [step for step in _steps_of(run, listeners) if not waits.is_overdue(step)]
    waiting = next((step for step in steps if step.state == StepState.WAITING), None)
    to_come = [StepState.PENDING, *([StepState.CANCELLED, StepState.FAILED] if may_resume else [])]
    if not (waiting or any(step.state in to_come and not step.exit for step in steps)):
        detail = f'No step waits for "{signal.name}" any more. It has ended, or was skipped.'
        raise Conflict(detail, code="not_waiting")
    if not waiting and run.signals.filter(name=signal.name, taken_at=None).count() >= MAX_KEPT:
        raise Conflict(f"This run already keeps {MAX_KEPT} such signals.", code="too_many_signals")
    signal.save(force_insert=True)
    digest = exactjson.digest(signal.data, salt=str(run.pk))
    trail.record("run.signalled", run, actor=sender.actor, signal=signal.name, data_digest=digest)
    if waiting:
        waits.deliver(signal, waiting)
    progress.advance_with_parents(waiting.run if waiting else run)
    return signal
