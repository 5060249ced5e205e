"""Random graphs under random decisions, cancels, crashes, and repeated or lost tasks."""

from collections import Counter, namedtuple

from django.db import transaction
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from calls import executor, making
from core import sweep
from tests.support.endpoint import HANG_UP, Raw
from tests.support.workers import lease_next
from tests.workflows.building import branch, call, gate, states
from workflows.engine import planner
from workflows.language.graph import Graph

Status = namedtuple("Status", "state exit", defaults=[""])
ENDED = {"completed", "rejected", "expired", "failed", "cancelled"}
HANDLERS = {"call": "on_error", "gated": "on_reject", "gate": "on_reject", "branch": "if_false"}


@st.composite
def graphs(draw, most=7):
    names = [f"s{n}" for n in range(draw(st.integers(2, most)))]
    steps = []
    for index, name in enumerate(names):
        earlier, later = names[:index], names[index + 1 :]
        kind = draw(st.sampled_from(["call", "call", "gate", "gated"] + (["branch"] if later else [])))
        keys = {
            "depends_on": draw(st.lists(st.sampled_from(earlier), max_size=2, unique=True))
            if earlier
            else [],
            "join": draw(st.sampled_from(["all", "any"])),
        }
        if later and draw(st.booleans()):
            keys[HANDLERS[kind]] = draw(st.sampled_from(later))
        if kind == "branch":
            steps.append(branch(name, draw(st.sampled_from(["true", "false"])), if_true=later[0], **keys))
        else:
            steps.append(
                gate(name, **keys)
                if kind == "gate"
                else call(name, requires_approval=kind == "gated", **keys)
            )
    return steps


def may_run(step, steps, endings):
    """The contract's rules, worked out apart from the planner. `endings` has each ended step's exit."""
    led = []
    for source in steps:
        branches = [
            key for key in ("if_true", "if_false", "on_reject", "on_error") if source.get(key) == step["id"]
        ]
        if branches or source["id"] in step["depends_on"]:
            if source["id"] not in endings:
                return False
            led.append(endings[source["id"]] in (branches or ["next", "if_true", "if_false"]))
    return all(led) or (step["join"] == "any" and any(led))


@given(graphs(most=12), st.data())
def test_the_planner_starts_exactly_the_steps_that_the_rules_allow(steps, data):
    graph = Graph(steps)
    statuses, endings = dict.fromkeys(graph.specs, Status("pending")), {}
    while any(moves := planner.plan(graph, statuses)) or "running" in [s.state for s in statuses.values()]:
        for name in moves.skip:
            assert not may_run(graph.specs[name], steps, endings)
            statuses[name], endings[name] = Status("skipped"), None
        for name in moves.start:
            assert may_run(graph.specs[name], steps, endings)
            statuses[name] = Status("running")
        if running := [name for name, status in statuses.items() if status.state == "running"]:
            name = data.draw(st.sampled_from(running))
            exits = [
                key for key in ("if_true", "if_false", "on_reject", "on_error") if key in graph.specs[name]
            ]
            endings[name] = data.draw(st.sampled_from(["next", *exits]))
            statuses[name] = Status("succeeded", endings[name])

    assert endings.keys() == graph.specs.keys()


EVENTS = (
    ["work"] * 4
    + ["approve"] * 4
    + ["sweep", "reject", "crash", "report twice", "cancel", "resume", "wait a day"]
)


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(steps=graphs(), events=st.lists(st.sampled_from(EVENTS), min_size=4, max_size=14), data=st.data())
def test_no_step_passes_a_gate_or_runs_twice_and_no_run_is_stuck(
    define, agent, reviewer, endpoint, background, clock, steps, events, data
):
    answers = st.sampled_from([{}] * 6 + [Raw(400), HANG_UP])
    endpoint.answers = {step["id"]: iter([data.draw(answers), {}]) for step in steps}
    endpoint.received.clear()
    approved, resumed = set(), False
    with transaction.atomic():
        define(*steps)
        run = agent.start("flow")

        def check():
            current = agent.run(run)
            endings = {}
            for step in steps:
                name, state = step["id"], current["steps"][step["id"]]["state"]
                if state == "succeeded" and step["type"] == "approval":
                    assert name in approved
                exits = {"succeeded": "next", "rejected": "on_reject", "failed": "on_error", "skipped": None}
                if state == "succeeded" and step["type"] == "conditional":
                    exits["succeeded"] = f"if_{step['condition']}"
                if endpoint.calls(name):
                    assert may_run(step, steps, endings)
                    assert name in approved or not step["requires_approval"]
                if state in exits:
                    endings[name] = exits[state]
            # Only a refused call, in a run that a person resumed, is ever made again.
            repeats = Counter(request.path for request in endpoint.received).values()
            assert max(repeats, default=0) <= (2 if resumed else 1)
            return current

        for event in events:
            if event in ("approve", "reject") and (pending := reviewer.pending()):
                review = data.draw(st.sampled_from(range(len(pending))).map(pending.__getitem__))
                if reviewer.decide(review, event).status_code == 200 and event == "approve":
                    approved.add(review["node_id"])
            elif event == "work":
                executor.run_next()
            elif event in ("crash", "report twice") and (lease := lease_next()):
                result = making.call_with_heartbeat(lease)
                if event == "crash":
                    clock.advance(seconds=11)
                    sweep.run()
                making.report(lease.call, result)
                making.report(lease.call, result)
            elif event in ("cancel", "resume"):
                resumed |= agent.on_run(run, event).status_code == 200 and event == "resume"
            elif event == "wait a day":
                clock.advance(days=1)
            else:
                sweep.run()
            check()

        background()
        final = check()
        pending = reviewer.pending()
        assert (
            (final["state"] in ENDED and not pending)
            or (final["state"] == "waiting" and pending)
            or (final["state"] == "blocked" and "unknown" in states(final).values())
        )
        if final["state"] == "completed":
            assert set(states(final).values()) <= {"succeeded", "skipped", "rejected", "failed"}
        transaction.set_rollback(True)
