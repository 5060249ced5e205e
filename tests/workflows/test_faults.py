import pytest

from calls import making
from tests.policy.building import allow
from tests.support import cast
from tests.support.endpoint import HANG_UP, Raw
from tests.support.waiting import free_port
from tests.support.workers import lease_next
from tests.workflows.building import agent_step, call, gate, states, sub
from workflows.models import Step, Workflow

UNCLEAR = {"5xx": Raw(503), "hang up": HANG_UP, "unreadable": Raw(200, b"<html>"), "see other": Raw(303)}


def settle(person, run, step, resolution, **fields):
    return person.post(f"runs/{run.id}/steps/{step}/settle", resolution=resolution, **fields)


@pytest.mark.parametrize("fault", [*UNCLEAR, "timeout"])
def test_an_unclear_call_blocks_the_run_and_nothing_repeats_it(play, endpoint, clock, mailoutbox, fault):
    endpoint.answers["worker"] = UNCLEAR.get(fault, endpoint.stall)
    keys = {"timeout_seconds": 1} if fault == "timeout" else {}

    run = play(agent_step("pay", on_error="oops", retry={"max_attempts": 5}, **keys), call("oops"))
    clock.advance(days=1)

    assert (run()["state"], states(run())["pay"], len(endpoint.received)) == ("blocked", "unknown", 1)
    assert sorted(mail.to[0] for mail in mailoutbox) == ["ada@example.com", "olive@example.com"]
    assert mailoutbox[0].subject == "A run of flow is blocked"


@pytest.mark.parametrize("fault", UNCLEAR)
def test_an_idempotent_call_is_retried_with_backoff_under_one_key(play, endpoint, clock, fault):
    endpoint.answers["worker"] = iter([UNCLEAR[fault], UNCLEAR[fault], {"ok": True}])

    run = play(agent_step("a", idempotent=True, retry={"backoff_seconds": 100}))
    calls = []
    for _ in range(3):
        clock.advance(seconds=101)
        calls.append(run()["steps"]["a"]["attempts"])

    assert (calls, run()["output"]) == ([2, 2, 3], {"ok": True})
    assert len({request.headers["Idempotency-Key"] for request in endpoint.received}) == 1


def test_a_call_that_never_left_is_retried_and_then_fails(play, clock):
    run = play(call("a", url=f"http://127.0.0.1:{free_port()}/", retry={"backoff_seconds": 0}))()

    assert (run["state"], run["steps"]["a"]["attempts"]) == ("failed", 3)
    assert "Could not connect" in run["error"]


@pytest.mark.parametrize(("keys", "state"), [({}, "blocked"), ({"idempotent": True}, "completed")])
def test_a_worker_that_dies_in_a_call_is_noticed_and_cannot_write_later(
    define, agent, background, clock, keys, state
):
    define(call("a", retry={"backoff_seconds": 0}, **keys))
    run = agent.start("flow")
    lease = lease_next()
    clock.advance(seconds=11)

    background()
    making.report(lease.call, {"from": "the dead worker"})

    assert agent.run(run)["state"] == state
    assert "dead worker" not in str(agent.run(run))


def test_a_heartbeat_keeps_a_slow_call_alive(define, agent, background, clock):
    define(call("a"))
    run = agent.start("flow")
    lease = lease_next()

    for _ in range(5):
        clock.advance(seconds=5)
        making.renew(lease.call)
        background()

    assert states(agent.run(run)) == {"a": "running"}


def test_one_bad_step_does_not_hold_up_the_others(define, agent, background):
    define(call("a"))
    bad, good = agent.start("flow"), agent.start("flow")
    Step.objects.filter(run=bad["id"]).update(input=None)

    background()

    assert agent.run(good)["state"] == "completed"


@pytest.mark.parametrize(
    ("resolution", "state", "calls", "next_got"),
    [
        ("succeeded", "completed", 1, [{"r": 7}]),
        ("retry", "completed", 2, [{"r": 8}]),
        ("failed", "failed", 1, []),
    ],
)
def test_a_person_says_what_became_of_it(
    play, agent, administrator, endpoint, resolution, state, calls, next_got
):
    endpoint.answers["worker"] = iter([HANG_UP, {"receipt": 8}])
    run = play(agent_step("pay"), call("next", body={"r": "{{pay.receipt}}"}))
    assert settle(agent, run, "pay", resolution).status_code == 403

    settle(administrator, run, "pay", resolution, result={"receipt": 7}).expect(200)

    assert (run()["state"], len(endpoint.calls("worker")), endpoint.bodies("next")) == (
        state,
        calls,
        next_got,
    )
    assert len({request.headers["Idempotency-Key"] for request in endpoint.calls("worker")}) == 1
    assert settle(administrator, run, "pay", resolution).status_code == 409


def test_running_a_gated_call_again_needs_a_new_approval(play, reviewer, administrator, endpoint):
    endpoint.answers["worker"] = iter([HANG_UP, {}])
    run = play(agent_step("pay", input={"n": 500}, requires_approval=True))
    first = reviewer.approve(run.review("pay"), arguments={"n": 50}).expect(200)
    assert run.review("pay")["execution"]["state"] == "unknown"

    settle(administrator, run, "pay", "retry").expect(200)

    second = run.review("pay")
    assert (second["state"], second["arguments"], len(endpoint.received)) == ("pending", {"n": 50}, 1)
    assert reviewer.get(first)["execution"]["settled_by"] == "ada"
    reviewer.approve(second)
    assert (run()["state"], endpoint.bodies("worker")) == ("completed", [{"n": 50}] * 2)


def test_settling_the_review_of_a_gated_call_moves_its_run(play, reviewer, endpoint):
    endpoint.answers["worker"] = HANG_UP
    run = play(agent_step("pay", requires_approval=True))
    reviewer.approve(run.review("pay"))

    reviewer.act(run.review("pay"), "settle", status="succeeded", result={"r": 1}).expect(200)

    assert (run()["state"], run()["output"]) == ("completed", {"r": 1})


def test_a_blocked_sub_run_blocks_its_parent(define, play, administrator, endpoint):
    endpoint.answers["pay"] = HANG_UP
    define(call("pay"), name="inner")
    run = play(sub("s", "inner"))
    assert run()["state"] == "blocked"

    administrator.post(f"runs/{run()['steps']['s']['sub_run_id']}/steps/pay/settle", resolution="succeeded")

    assert run()["state"] == "completed"


def test_a_failed_run_resumes_from_its_failed_step(define, play, agent, reviewer, endpoint, mailoutbox):
    endpoint.answers["flaky"] = iter([Raw(400), {}])
    define(call("inner_first"), gate("inner_ok"), call("inner_last"), name="inner")
    run = play(
        sub("s", "inner"), call("a", depends_on=[]), call("b"), call("flaky"), gate("ok", depends_on=[])
    )
    assert (run()["state"], reviewer.pending()) == ("failed", [])
    assert "can be resumed" in mailoutbox[-1].body

    agent.on_run(run(), "resume").expect(200)
    run()
    for review in reviewer.pending():
        reviewer.approve(review)

    assert run()["state"] == "completed"
    paths = sorted(request.path for request in endpoint.received)
    assert paths == ["/a", "/b", "/flaky", "/flaky", "/inner_first", "/inner_last"]
    assert agent.on_run(run(), "resume").expect(409)["code"] == "not_failed"


def test_a_failed_sub_run_resumes_through_its_parent(define, play, agent, endpoint):
    endpoint.answers["flaky"] = iter([Raw(400), {}])
    define(call("first"), call("flaky"), name="inner")
    run = play(sub("s", "inner"))
    assert 'In inner: Step "flaky"' in run()["error"]

    assert agent.on_run({"id": run()["steps"]["s"]["sub_run_id"]}, "resume").expect(409)["code"] == "sub_run"
    agent.on_run(run(), "resume")

    assert (run()["state"], len(endpoint.calls("first"))) == ("completed", 1)


def test_cancelling_ends_reviews_and_sub_runs_and_starts_nothing(
    define, agent, reviewer, endpoint, background
):
    define(gate("ok"), call("inner"), name="inner")
    define(
        sub("s", "inner"), call("gated", requires_approval=True, depends_on=[]), call("queued", depends_on=[])
    )
    run = agent.start("flow")
    approved = reviewer.approve(next(r for r in reviewer.pending() if r["tool"] == "http")).expect(200)

    assert agent.on_run(run, "cancel").expect(200) == agent.on_run(run, "cancel").expect(200)
    background()

    assert (endpoint.received, reviewer.pending()) == ([], [])
    assert {each["state"] for each in agent.read("runs")["results"]} == {"cancelled"}
    assert reviewer.get(approved)["execution"]["state"] == "void"


def test_a_call_in_flight_when_its_run_is_cancelled_is_still_recorded(define, agent, endpoint, background):
    define(call("a"), call("b"))
    run = agent.start("flow")
    lease = lease_next()

    agent.on_run(run, "cancel")
    making.report(lease.call, lease.ready.run())
    background()

    assert (agent.run(run)["state"], states(agent.run(run))) == (
        "cancelled",
        {"a": "succeeded", "b": "skipped"},
    )
    assert len(endpoint.received) == 1


def test_a_result_to_be_held_is_withheld_if_it_comes_after_the_cancelling(
    define, rules, agent, reviewer, endpoint, background
):
    rules(allow(tools=["pay"], review_result=True), tools=[{"name": "pay", "runs": endpoint.runs("pay")}])
    define({"id": "a", "type": "tool", "tool_name": "pay"})
    run = agent.start("flow")
    lease = lease_next()

    agent.on_run(run, "cancel")
    making.report(lease.call, lease.ready.run())
    background()

    assert (agent.run(run)["steps"]["a"]["output"], reviewer.pending()) == ({"withheld": True}, [])


def test_cancelling_a_steps_review_cancels_its_run(play):
    sam = cast.person("sam")
    run = play(gate("a", on_reject="b"), call("b"), on_behalf_of="sam")

    sam.act(run.review("a"), "cancel").expect(200)

    assert (run()["state"], states(run())["b"]) == ("cancelled", "skipped")


def test_a_fallback_waits_until_the_call_that_it_replaces_is_settled(define, play, apply, owner, endpoint):
    endpoint.answers |= {"pay": Raw(503), "log": Raw(400)}
    define(call("pay"), call("log", depends_on=[]), name="inner")
    fallback = agent_step("fallback")
    steps = [sub("s", "inner", on_error="fallback"), fallback]
    apply({"workflows": [{"name": "flow", "owner": "olive", "definition": {"steps": steps}}]})
    run = play()
    assert (run()["state"], endpoint.calls("worker")) == ("blocked", [])

    owner.post(f"runs/{run()['steps']['s']['sub_run_id']}/steps/pay/settle", resolution="failed").expect(200)

    assert (run()["state"], len(endpoint.calls("worker"))) == ("completed", 1)


@pytest.mark.parametrize(("idempotent", "state"), [(True, "completed"), (False, "failed")])
def test_a_429_is_retried_only_if_the_call_is_idempotent(play, endpoint, idempotent, state):
    endpoint.answers["a"] = iter([Raw(429), {}])

    assert play(call("a", idempotent=idempotent, retry={"backoff_seconds": 0}))()["state"] == state


@pytest.mark.parametrize(("by_editor", "calls"), [(True, 1), (False, 3)])
def test_an_approved_call_that_stays_unclear_is_unknown_and_only_an_operator_makes_it_idempotent(
    play, define, reviewer, endpoint, by_editor, calls
):
    endpoint.answers["worker"] = Raw(503)
    step = agent_step("pay", requires_approval=True, idempotent=True, retry={"backoff_seconds": 0})
    define(step)
    if by_editor:
        Workflow.objects.update(owner=reviewer.account)
        define(step | {"name": "Pay"}, by=reviewer)
    run = play()

    reviewer.approve(run.review("pay")).expect(200)

    assert (run()["state"], len(endpoint.received)) == ("blocked", calls)
    assert run.review("pay")["execution"]["state"] == "unknown"


def test_a_run_resumes_beside_a_rejected_sub_run_with_an_unknown_step(
    play, define, agent, reviewer, endpoint
):
    endpoint.answers |= {"lost": HANG_UP, "fails": iter([Raw(400), {}])}
    define(call("lost"), gate("ask", depends_on=[]), name="inner")
    run = play(
        sub("inner", "inner", on_reject="fallback"),
        call("fallback"),
        gate("go", depends_on=[]),
        call("fails"),
    )
    [ask] = [each for each in reviewer.pending() if each["node_id"] == "ask"]
    reviewer.reject(ask).expect(200)
    reviewer.approve(run.review("go")).expect(200)
    assert run()["state"] == "failed"

    agent.post(f"runs/{run.id}/resume").expect(200)

    assert states(run()) == {
        "inner": "blocked",
        "fallback": "pending",
        "go": "succeeded",
        "fails": "succeeded",
    }
    assert len(endpoint.calls("lost")) == 1
