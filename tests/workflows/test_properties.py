"""Random graphs under random decisions, cancels, crashes, and repeated or lost tasks."""

from collections import Counter, namedtuple
from itertools import chain, repeat
from unittest.mock import ANY

from django.db import transaction
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from calls import executor, making
from calls.models import Call
from core import sweep
from tests.support.endpoint import HANG_UP, Raw
from tests.support.workers import lease_next
from tests.workflows.building import branch, call, fail, gate, states, sub, wait, when
from workflows import current
from workflows.engine import planner
from workflows.language.graph import Graph
from workflows.models import Step

Status = namedtuple("Status", "state exit", defaults=[""])
ENDED = {"completed", "rejected", "expired", "failed", "cancelled"}
HANDLERS = dict.fromkeys(["call", "list"], "on_error") | {"branch": "if_false", "signal": "on_timeout"}
HANDLERS |= dict.fromkeys(["gate", "gated", "sub"], "on_reject")
KINDS = ["call", "call", "gate", "gate", "gated", "list", "list", "sub", "timer", "signal"]
EXITS = ["if_true", "if_false", "on_reject", "on_error", "on_timeout"]
INNER = [
    gate("ok", data="{{workflow.input}}"),
    call("inner", body="{{ok.data}}", requires_approval=False),
    call(
        "beside", body="{{workflow.input}}", depends_on=[], for_each=[0], max_parallel=1, stop_on_failure=True
    ),
]


@st.composite
def graphs(draw, most=7):
    names = [f"s{n}" for n in range(draw(st.integers(2, most)))]
    steps = []
    for index, name in enumerate(names):
        earlier, later = names[:index], names[index + 1 :]
        kind = draw(st.sampled_from(KINDS + ["branch"] * bool(later) + ["fail"] * bool(earlier)))
        keys = {
            "depends_on": draw(st.lists(st.sampled_from(earlier), max_size=2, unique=True))
            if earlier
            else [],
            "join": draw(st.sampled_from(["all", "any"])),
        }
        if later and kind in HANDLERS and draw(st.booleans()):
            target = draw(st.sampled_from(later))
            keys[HANDLERS[kind]] = {"step": target} if kind == "signal" else target
        steps.append(draw(step_of_kind(kind, name, later)) | keys)
    return steps


@st.composite
def step_of_kind(draw, kind, name, later):
    about = {"step": name}
    if kind == "list" or (kind == "sub" and draw(st.booleans())):
        about["item"] = "{{item}}"
    items = {
        "for_each": list(range(draw(st.integers(0, 3)))),
        "max_parallel": draw(st.integers(1, 2)),
        "stop_on_failure": draw(st.booleans()),
    }
    match kind:
        case "branch":
            written = draw(st.sampled_from([branch, when]))
            return written(name, draw(st.sampled_from(["true", "false"])), if_true=later[0])
        case "gate":
            return gate(name, data=about)
        case "list":
            return call(name, body=about, requires_approval=draw(st.booleans()), **items)
        case "sub":
            return sub(name, "inner", input=about, **items if "item" in about else {})
        case "timer":
            return wait(name, seconds=3600)
        case "signal":
            return wait(name, signal="go", timeout_seconds=3600)
        case "fail":
            return fail(name)
    return call(name, body=about, requires_approval=kind == "gated")


def with_revise_loops(steps):
    """Each approval can send the work back to a step that it depends on."""
    makers = {step["id"] for step in steps if step["type"] in ("http", "workflow")}
    for step in steps:
        first = next((name for name in step["depends_on"] if name in makers), None)
        yield step | {"revise": {"step": first}} if first and step["type"] == "approval" else step


def may_run(step, steps, endings):
    """The contract's rules, worked out apart from the planner. `endings` has each ended step's exit."""
    led = []
    for source in steps:
        branches = [key for key in EXITS if source.get(key) in (step["id"], {"step": step["id"]})]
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
            exits = [key for key in EXITS if key in graph.specs[name]]
            endings[name] = data.draw(st.sampled_from(["next", *exits]))
            statuses[name] = Status("succeeded", endings[name])

    assert endings.keys() == graph.specs.keys()


EVENTS = ["work"] * 5 + ["approve"] * 5 + ["request_changes", "signal", "resume"] * 2
EVENTS += ["sweep", "reject", "crash", "report twice", "cancel", "settle", "wait an hour", "wait a day"]


def endings_in(run, steps):
    exits = {"succeeded": "next", "rejected": "on_reject", "failed": "on_error", "expired": "on_timeout"}
    endings = {name: exits.get(state) for name, state in states(run).items() if state in {*exits, "skipped"}}
    for step in steps:
        if step["type"] == "conditional" and endings.get(step["id"]):
            endings[step["id"]] = f"if_{step.get('condition', step.get('when'))}"
    return endings


def check_items():
    """Each tally is true to its items, and no more of them are at work than may be."""
    for step in Step.objects.filter(counts__isnull=False):
        items = list(step.items.values_list("state", "place", "pk"))
        assert +Counter(step.counts | {"nested": 0}) == Counter(
            key for item in items for key in item[:2] if key
        )
        calls = Call.objects.of("step", [item[2] for item in items]).exclude(state="ended")
        assert calls.count() <= step.tally.of("taken") <= step.spec["max_parallel"]


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(steps=graphs(), events=st.lists(st.sampled_from(EVENTS), min_size=6, max_size=16), data=st.data())
def test_no_step_passes_a_gate_or_runs_twice_and_no_run_is_stuck(
    define, agent, reviewer, administrator, endpoint, background, clock, monkeypatch, steps, events, data
):
    monkeypatch.setattr(current, "MOST_READ_AT_ONCE", 4)  # So that some graphs count as long.
    monkeypatch.setattr(current, "MOST_READ_SINGLY", 2)
    answers = st.sampled_from([{}] * 5 + [Raw(400), HANG_UP])
    first_answers = {
        name: data.draw(answers) for name in ["inner", "beside", *(step["id"] for step in steps)]
    }
    endpoint.answers = {name: chain([answer], repeat({})) for name, answer in first_answers.items()}
    endpoint.received.clear()
    by_id, approved, done = {step["id"]: step for step in steps}, Counter(), Counter()
    with transaction.atomic():
        define(*INNER, name="inner")
        # Saving refuses a loop that would mix an old version with a new one.
        if "errors" in define(*with_revise_loops(steps), status=ANY):
            define(*steps)
        run = agent.start("flow")

        def check():
            current = agent.run(run)
            for name, step in by_id.items():
                if step["type"] == "approval" and states(current)[name] == "succeeded":
                    assert approved[name, None]
            for request in endpoint.received[done["checked"] :]:
                step, item = by_id[request.body["step"]], request.body.get("item")
                assert done["request_changes"] or may_run(step, steps, endings_in(current, steps))
                same = [each for each in endpoint.calls(request.path[1:]) if each.body == request.body]
                # Only a refused call, in a run that a person resumed, is ever made again unchanged.
                may_repeat = done["resume"] and first_answers[request.path[1:]] == Raw(400)
                assert len(same) <= 1 + bool(may_repeat) + done["request_changes"]
                if step.get("requires_approval") or request.path == "/inner":
                    assert len(same) <= approved[step["id"], item] + bool(
                        may_repeat and step["type"] != "http"
                    )
            done["checked"] = len(endpoint.received)
            check_items()
            return current

        for event in events:
            if event in ("approve", "reject", "request_changes") and (pending := reviewer.pending()):
                review = data.draw(st.sampled_from(range(len(pending))).map(pending.__getitem__))
                about = review["arguments"].get("body", review["arguments"])
                is_taken = reviewer.decide(review, event, reason="Because.").status_code == 200
                done[event] += is_taken
                approved[about["step"], about.get("item")] += is_taken and event == "approve"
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
                done[event] += agent.on_run(run, event).status_code == 200
            elif event == "signal":
                administrator.on_run(run, "signals/go").expect(200, 404, 409)
            elif event == "settle" and (
                step := Step.objects.filter(state="unknown", superseded=False).first()
            ):
                path = f"runs/{step.run_id}/steps/{step.name}/settle"
                administrator.post(path, resolution="succeeded", index=step.index, result={}).expect(200)
            elif event.startswith("wait"):
                clock.advance(hours=24 if event == "wait a day" else 1)
            else:
                sweep.run()
            check()

        background()
        final, pending = check(), reviewer.pending()
        unfinished = set(Step.objects.filter(superseded=False).values_list("state", flat=True))
        assert not unfinished & {"queued", "running"}
        assert (
            (final["state"] in ENDED and not pending)
            or (final["state"] == "waiting" and (pending or Step.objects.exclude(due_at=None).exists()))
            or (final["state"] == "blocked" and "unknown" in unfinished)
        )
        if final["state"] == "completed":
            assert set(states(final).values()) <= {"succeeded", "skipped", "rejected", "failed", "expired"}
        transaction.set_rollback(True)
