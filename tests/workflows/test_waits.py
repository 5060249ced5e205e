"""Steps that wait for a time or a signal, and `when` and `fail`."""

from datetime import timedelta

import pytest

from audit.actors import COMMAND_LINE
from operations import retention
from operations.erasure.erasing import erase
from reviews.services import stops
from tests.support import cast
from tests.support.pages import field_errors, words
from tests.workflows.building import call, each, fail, gate, states, sub, wait, when
from workflows.models import Signal, Step

BANK = wait("bank", signal="paid", senders={"agents": ["support-bot"]})
AFTER = call("after", body={"got": "{{bank.data}}"})


def signal(caller, now, name="paid", **fields):
    return caller.post(f"runs/{now.id}/signals/{name}", **fields)


@pytest.mark.parametrize("key", ["seconds", "until"])
def test_a_run_waits_for_a_time(clock, play, endpoint, key):
    input = {"seconds": 3600, "until": clock.now(hours=1).isoformat()}
    now = play(wait("rest", **{key: f"{{{{workflow.input.{key}}}}}"}), call("after"), input=input)

    clock.advance(minutes=59)
    assert (now()["state"], endpoint.received) == ("waiting", [])
    assert now()["steps"]["rest"]["due_at"]
    clock.advance(minutes=2)

    assert (now()["state"], len(endpoint.received)) == ("completed", 1)


@pytest.mark.parametrize(
    ("until", "state"),
    [("2001-01-01", "completed"), ("soon", "failed"), (5, "failed"), ("9999-12-31T23:59:59-05:00", "failed")],
)
def test_a_time_that_is_past_or_is_no_time(play, until, state):
    assert play(wait("rest", until="{{workflow.input.at}}"), input={"at": until})()["state"] == state


def test_a_signal_ends_the_wait_once_and_a_repeat_changes_nothing(play, agent, endpoint):
    now = play(BANK, AFTER)
    assert now()["state"] == "waiting"

    first = signal(agent, now, data={"sum": 5}, idempotency_key="k").expect(200)

    assert first["taken_at"]
    assert now()["state"] == "completed"
    assert signal(agent, now, data={"sum": 5}, idempotency_key="k").expect(200) == first
    assert signal(agent, now, data={"sum": 6}, idempotency_key="k")["code"] == "idempotency_key_reused"
    assert signal(agent, now)["code"] == "run_ended"
    assert endpoint.bodies("after") == [{"got": {"sum": 5}}]


def test_early_signals_are_kept_in_order_each_for_a_step_that_takes_its_sender(
    play, define, agent, reviewer, administrator
):
    define(BANK, name="inner")
    now = play(gate("ok"), wait("own", signal="paid"), sub("inside", "inner"), BANK)

    for sender, data in [(agent, 1), (agent, 2), (administrator, 3)]:
        assert signal(sender, now, data=data).expect(200)["taken_at"] is None
    reviewer.approve(now.review("ok")).expect(200)

    assert [now()["steps"][name]["output"]["data"] for name in ("own", "inside", "bank")] == [3, 1, 2]


def test_a_signal_for_an_item_goes_to_its_sub_run(play, define, agent):
    define(BANK, name="inner")
    now = play(each(sub("all", "inner")), input={"list": [1, 2]})
    assert "item's own sub-run" in signal(agent, now).expect(404)["detail"]

    for item in agent.read(f"runs/{now.id}/steps/all/items")["results"]:
        agent.post(f"runs/{item['sub_run_id']}/signals/paid", data=item["item"]).expect(200)

    assert [result["output"] for result in now()["output"]["results"]] == [{"data": 1}, {"data": 2}]


@pytest.mark.parametrize("is_late", [False, True])
def test_a_signal_and_its_timeout_have_one_winner_even_if_no_sweep_has_run(
    clock, play, agent, endpoint, is_late
):
    step = BANK | {"timeout_seconds": 60, "on_timeout": {"step": "chase"}}
    now = play(step, AFTER, gate("chase"))

    clock.advance(seconds=61 if is_late else 59)
    reply = signal(agent, now)
    assert Step.objects.get(name="bank").state == ("expired" if is_late else "succeeded")
    clock.advance(seconds=60)

    assert (reply.status_code, reply.json().get("code")) == ((409, "not_waiting") if is_late else (200, None))
    assert states(now())["chase"] == ("waiting" if is_late else "skipped")
    assert len(endpoint.received) == (not is_late)


def test_a_timeout_with_no_branch_expires_the_run_when_it_is_read(clock, play, agent):
    now = play(BANK | {"timeout_seconds": 60})

    clock.advance(seconds=61)

    assert agent.run({"id": now.id})["state"] == "expired"


def test_only_its_senders_can_signal(play, agent, administrator, auditor, reviewer, owner):
    now = play(
        wait("first", signal="default"), BANK | {"senders": {"roles": ["reviewers"], "users": ["olive"]}}
    )
    stranger = cast.agent("stranger")

    def statuses(name, *senders):
        return [signal(each, now, name).status_code for each in senders]

    assert statuses("paid", agent, administrator, auditor, stranger, reviewer, owner) == [
        403,
        403,
        403,
        404,
        200,
        200,
    ]
    assert statuses("defualt", agent, stranger) == [404, 404]
    assert statuses("default", agent, auditor, reviewer, administrator) == [403, 403, 404, 200]


def test_a_stopped_agent_cannot_signal(play, agent):
    now = play(BANK)
    stops.stop(agent.account, actor=COMMAND_LINE)

    assert signal(agent, now).expect(409)["code"] == "stopped"


def test_a_failed_run_keeps_a_signal_for_when_it_is_resumed(play, agent, endpoint):
    now = play(call("first", url="ENDPOINT/{{workflow.input.gone}}"), BANK)

    assert now()["state"] == "failed"
    assert signal(agent, now).expect(200)["taken_at"] is None


def test_the_page_sends_a_signal_and_keeps_what_was_mistyped(play, administrator):
    now = play(wait("bank", signal="paid"))
    browser, url = administrator.browser, now()["url"]
    assert "waits for the signal paid" in words(browser.get(url))

    refused = browser.post(url, {"signal": "paid", "data": "{oops"})
    assert field_errors(refused)
    assert "{oops" in refused.text
    browser.post(url, {"signal": "paid", "data": '{"sum": 1.10}'})

    assert str(now()["output"]["data"]["sum"]) == "1.10"
    assert "ada sent the signal paid" in words(browser.get(url))


@pytest.mark.parametrize("how", ["retention", "erasure"])
def test_items_and_kept_signals_are_removed_with_their_run(play, agent, clock, how):
    now = play(call("pay", for_each=["Greta Holm"]), gate("ok"), BANK)
    signal(agent, now, data="Mara Lind").expect(200)
    agent.on_run(now(), "cancel").expect(200)
    clock.advance(days=2)

    erase("Mara Lind", actor=COMMAND_LINE) if how == "erasure" else retention.purge(
        timedelta(1), actor=COMMAND_LINE
    )

    assert "Greta" not in str(list(Step.objects.values()))
    assert Signal.objects.get().data is None


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ('workflow.input.tier in ["gold", "silver"] && size(fetched.lines) == 2', True),
        ("fetched.lines.exists(line, line.price * 3 > 0.3)", False),
        ('has(workflow.input.note) && workflow.input.note.startsWith("x")', False),
        ("fetched.gone > 1", 'There is no field "gone"'),
        ("fetched.lines", "did not give true or false"),
    ],
)
def test_when_is_the_language_of_policy(play, expression, result):
    fetch = call("fetch-it", output="fetched", body={"lines": [{"price": 0.1}, {"price": 0}]})

    run = play(fetch, when("check", expression, if_true="yes"), call("yes"), input={"tier": "gold"})()

    if isinstance(result, bool):
        assert run["steps"]["check"]["output"] == {"result": result}
    else:
        assert run["state"] == "failed"
        assert result in run["error"]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (when("a", "1 +", if_true="z"), "At line 1"),
        (when("a", "1 + 1", if_true="z"), "true or false"),
        (when("a", "{{workflow.input.n}} > 1", if_true="z"), "without braces"),
        (when("a", "z.ok", if_true="z"), "does not come before"),
        (when("a", "args.n > 1", if_true="z"), 'no step or output is called "args"'),
        (when("a", "get-it.n > 1", if_true="z"), "give it an output name"),
        (when("a", "true", condition="true", if_true="z"), "both when and condition"),
        (wait("a"), "exactly one of"),
        (wait("a", seconds=1, signal="s"), "exactly one of"),
        (wait("a", until="tomorrow"), "a time such as"),
        (wait("a", seconds=1, timeout_seconds=1), "goes with signal"),
        (wait("a", signal="s", timeout_seconds=1, on_timeout="approve"), "on_timeout"),
        (wait("a", signal="s", senders={"agents": ["bank"]}), 'There is no agent "bank"'),
        (fail("a", on_error="z"), "always ends the run"),
    ],
)
def test_faults_are_found_on_saving(define, step, message):
    assert message in define(call("get-it"), step, call("z"), status=400)["detail"]


def test_fail_ends_the_run_and_cancels_what_else_is_open(play, define, reviewer):
    run = play(
        gate("ok"), fail("stop", "No {{workflow.input.what}}.", depends_on=[]), input={"what": "stock"}
    )()

    assert (run["state"], run["error"], reviewer.pending()) == ("failed", 'Step "stop": No stock.', [])
    assert "can never run" in define(fail("stop"), call("next"))["warnings"][0]
