"""Steps with `for_each`."""

import re
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from audit.actors import COMMAND_LINE
from calls import executor
from calls.models import Call
from operations import recovery, retention
from reviews.models import Review
from reviews.services import stops
from tests.policy.building import allow, ask, deny
from tests.support.endpoint import HANG_UP, Raw
from tests.support.pages import words
from tests.workflows.building import agent_step, call, each, fail, gate, item_states, states, sub, when
from workflows.engine import endings, progress
from workflows.models import Step
from workflows.steps import for_each

THREE = {"list": [1, 2, 3]}
PAY = each(call("pay"))
GATED = PAY | {"requires_approval": True}


def paid(endpoint):
    return [body["n"] for body in endpoint.bodies("pay")]


def answer(endpoint, **by_item):
    """Each item gets its listed answers in turn, and then an echo."""
    left = {int(name[1:]): list(answers) for name, answers in by_item.items()}
    endpoint.answers["pay"] = lambda body: left[body["n"]].pop(0) if left.get(body["n"]) else body


def by_item(reviewer):
    return {each["arguments"].get("body", each["arguments"])["n"]: each for each in reviewer.pending()}


def pay_tool(**keys):
    return each({"id": "pay", "type": "tool", "tool_name": "pay"} | keys)


def test_each_item_has_its_own_retries_and_key_and_the_results_keep_the_lists_order(play, endpoint):
    endpoint.answers["worker"] = iter([Raw(503), {"ok": 1}, Raw(400), {"ok": 2}])
    step = each(agent_step("work", idempotent=True, retry={"backoff_seconds": 0}, max_parallel=1))
    step["input"] = {"n": "{{item}}", "at": "{{index}}", "unit": "{{workflow.input.units[1]}}"}

    run = play(step, input={"list": ["same", "same", None], "units": ["g", "kg"]})()

    assert run["state"] == "completed"
    assert run["output"] == {
        "results": [
            {"item": "same", "state": "succeeded", "output": {"ok": 1}, "error": None},
            {
                "item": "same",
                "state": "failed",
                "output": None,
                "error": run["output"]["results"][1]["error"],
            },
            {"item": None, "state": "succeeded", "output": {"ok": 2}, "error": None},
        ],
        "succeeded": 2,
        "failed": 1,
    }
    assert "400" in run["output"]["results"][1]["error"]
    assert endpoint.bodies("worker")[-1] == {"n": None, "at": 2, "unit": "kg"}
    keys = [request.headers["Idempotency-Key"] for request in endpoint.calls("worker")]
    assert keys[0] == keys[1]
    assert len(set(keys)) == 3


def test_equal_items_get_different_keys(play, endpoint):
    play(PAY, input={"list": [1, 1]})

    assert len({request.headers["Idempotency-Key"] for request in endpoint.received}) == 2


@pytest.mark.parametrize(
    ("listed", "error"),
    [([], None), ("text", "needs a list"), ([0] * 10_001, "10,001 items, which is more than the limit")],
    ids=["empty", "text", "too long"],
)
def test_a_list_that_gives_no_items(play, endpoint, listed, error):
    run = play(PAY, input={"list": listed})()

    assert not endpoint.received
    assert error in run["error"] if error else run["output"] == {"results": [], "succeeded": 0, "failed": 0}


def test_one_rejection_leaves_the_others_alone_also_those_that_a_rule_allows(play, rules, reviewer, endpoint):
    rules(
        allow(tools=["pay"], when="args.n < 100"),
        ask(tools=["pay"]),
        tools=[{"name": "pay", "runs": endpoint.runs("pay")}],
    )
    stops_at = pay_tool(max_parallel=1)
    now = play(
        gate("go"), stops_at, call("summary", body={"failed": "{{pay.failed}}"}), input={"list": [500, 1, 2]}
    )
    reviewer.approve(now.review("go")).expect(200)

    reviewer.reject(by_item(reviewer)[500]).expect(200)  # The last item has not been judged yet.

    assert item_states(now()["steps"]["pay"]) == ["rejected", "succeeded", "succeeded"]
    assert endpoint.bodies("summary") == [{"failed": 1}]


def test_items_share_a_budget(play, rules, reviewer, endpoint):
    budget = {"sum": "args.n", "limit": 100, "per": "1d"}
    rules(allow(budget=budget), ask(), tools=[{"name": "pay", "runs": endpoint.runs("pay")}])

    play(pay_tool(), input={"list": [40] * 4})()

    assert (paid(endpoint), len(reviewer.pending())) == ([40, 40], 2)


@pytest.mark.parametrize("in_sub_runs", [False, True])
def test_items_that_wait_take_no_place_and_approved_ones_keep_to_max_parallel(
    play, define, reviewer, endpoint, in_sub_runs
):
    define(gate("ok", data="{{workflow.input}}"), call("pay", body="{{ok.data}}"), name="one")
    step = each(sub("all", "one")) if in_sub_runs else GATED
    now = play(step | {"max_parallel": 2}, input={"list": list(range(6))}, distinct_approvers=True)
    assert (now()["state"], len(now()["reviews"])) == ("waiting", 6)

    for review in reviewer.pending():
        reviewer.approve(review).expect(200)
    queued = []
    while count := Call.objects.queued().count():
        queued.append(count)
        executor.run_next()

    assert queued == [2, 2, 2, 2, 2, 1]
    assert (now()["output"]["succeeded"], sorted(paid(endpoint))) == (6, list(range(6)))


def test_a_call_that_waited_for_a_place_meets_todays_policy(
    play, define, rules, reviewer, endpoint, local_worker
):
    define(gate("ok"), call("pay", body="{{workflow.input}}"), name="one")
    now = play(each(sub("all", "one", max_parallel=1)), input={"list": [1, 2]})
    for review in now()["reviews"]:
        reviewer.approve(review).expect(200)

    rules(deny(tools=["http"]))

    assert (item_states(now()["steps"]["all"]), paid(endpoint)) == (["succeeded", "rejected"], [1])


def test_an_item_whose_result_a_person_must_release_takes_no_place_and_never_runs_again(
    play, rules, reviewer, agent, endpoint
):
    rules(allow(tools=["pay"], review_result=True), tools=[{"name": "pay", "runs": endpoint.runs("pay")}])
    check = when("check", "pay.failed > 0", if_true="stop")
    now = play(pay_tool(max_parallel=1), check, fail("stop"), input=THREE)
    assert paid(endpoint) == [1, 2, 3]

    for review, decision in zip(reviewer.pending(), ["approve", "reject", "approve"], strict=True):
        reviewer.decide(review, decision).expect(200)
    agent.on_run(now(), "resume").expect(200)

    assert (item_states(now()["steps"]["pay"])[1], paid(endpoint)) == ("failed", [1, 2, 3])


@pytest.mark.parametrize("workflow", ["inner", "middle"])
def test_a_sub_run_whose_result_is_held_takes_no_place_and_if_it_is_withheld_the_others_can_resume(
    play, define, rules, reviewer, agent, endpoint, workflow
):
    rules(allow(tools=["pay"], review_result=True), tools=[{"name": "pay", "runs": endpoint.runs("pay")}])
    endpoint.answers["after"] = iter([Raw(400), {}, {}])
    whole = {"input": "{{workflow.input}}"}
    define({"id": "pay", "type": "tool", "tool_name": "pay"} | whole, call("after"), name="inner")
    define(sub("inside", "inner", **whole), name="middle")
    check = when("check", "each.failed > 0", if_true="stop")
    now = play(each(sub("each", workflow, max_parallel=1)), check, fail("stop"), input=THREE)
    assert paid(endpoint) == [1, 2, 3]

    for review in reviewer.pending():
        reviewer.decide(review, "reject" if review["arguments"]["result"]["n"] == 2 else "approve").expect(
            200
        )
    assert now()["steps"]["each"]["output"]["failed"] == 2
    agent.on_run(now(), "resume").expect(200)

    assert item_states(now()["steps"]["each"]) == ["succeeded", "failed", "succeeded"]
    assert paid(endpoint) == [1, 2, 3]


@pytest.mark.parametrize("shape", ["step", "items", "sub-runs"])
def test_cancelling_withholds_the_results_that_wait_to_be_released(
    play, define, rules, reviewer, agent, endpoint, shape
):
    rules(allow(tools=["pay"], review_result=True), tools=[{"name": "pay", "runs": endpoint.runs("pay")}])
    define(pay := {"id": "pay", "type": "tool", "tool_name": "pay"}, name="inner")
    now = play({"step": pay, "items": pay_tool(), "sub-runs": each(sub("pay", "inner"))}[shape], input=THREE)
    held = reviewer.pending()

    agent.on_run(now(), "cancel").expect(200)

    assert (now()["state"], reviewer.pending()) == ("cancelled", [])
    calls = Review.objects.filter(kind="step")
    assert [(each.execution, each.result) for each in calls] == [("succeeded", {"withheld": True})] * len(
        held
    )
    assert not Step.objects.exclude(due_at=None).exists()
    assert "Withheld" in words(reviewer.browser.get("/admin/reviews/review/?state__exact=cancelled"))


def test_stop_on_failure_cancels_the_rest_and_resuming_repeats_only_what_failed(play, agent, endpoint):
    answer(endpoint, n2=[Raw(400)])
    now = play(PAY | {"stop_on_failure": True, "max_parallel": 1}, call("after"), input=THREE)
    assert now()["error"].startswith('Step "pay": Item 1: ')
    assert item_states(now()["steps"]["pay"]) == ["succeeded", "failed", "cancelled"]

    agent.on_run(now(), "resume").expect(200)

    assert (now()["state"], paid(endpoint)) == ("completed", [1, 2, 2, 3])
    assert len({request.headers["Idempotency-Key"] for request in endpoint.calls("pay")}) == 3


def test_a_rejection_that_stopped_the_rest_is_not_repeated(play, agent, reviewer, endpoint):
    now = play(GATED | {"stop_on_failure": True}, input=THREE)
    reviewer.reject(by_item(reviewer)[2]).expect(200)
    assert (now()["state"], reviewer.pending()) == ("failed", [])

    agent.on_run(now(), "resume").expect(200)

    assert sorted(by_item(reviewer)) == [1, 3]


def test_the_item_that_stops_the_rest_takes_the_steps_branch(play, reviewer, endpoint):
    step = GATED | {"stop_on_failure": True, "on_reject": "tell"}
    now = play(step, call("tell", body={"failed": "{{pay.failed}}"}), input=THREE)

    reviewer.reject(by_item(reviewer)[2]).expect(200)

    assert (now()["state"], endpoint.bodies("tell")) == ("completed", [{"failed": 3}])


@pytest.mark.parametrize(("between", "calls"), [([], [1, 2, 3, 2]), ([call("refund")], [1, 2, 3])])
def test_resuming_a_later_failure_repeats_failed_items_unless_a_step_has_acted_on_the_result(
    play, agent, endpoint, between, calls
):
    answer(endpoint, n2=[Raw(400)])
    check = when("check", "pay.failed > 0", if_true="stop")
    now = play(PAY, *between, check, fail("stop", "{{pay.failed}} failed."), input=THREE)
    assert now()["error"] == 'Step "stop": 1 failed.'

    agent.on_run(now(), "resume").expect(200)

    assert (now()["state"], paid(endpoint)) == ("failed" if between else "completed", calls)


def test_unknown_items_block_the_run_until_each_is_settled(play, administrator, agent, endpoint):
    answer(endpoint, n1=[HANG_UP], n2=[HANG_UP])
    now = play(PAY, call("after"), input=THREE)
    run = now()
    assert (run["state"], run["steps"]["pay"]["items"]) == ("blocked", {"succeeded": 1, "unknown": 2})
    unknown = agent.read(f"runs/{now.id}/steps/pay/items?state=unknown")["results"]
    assert [(item["index"], item["item"], item["attempts"]) for item in unknown] == [(0, 1, 1), (1, 2, 1)]

    assert administrator.on_run(run, "steps/pay/settle", resolution="retry").status_code == 400
    assert administrator.on_run(run, "steps/pay/settle", resolution="retry", index=2).status_code == 409
    assert "Did pay[1] happen?" in words(administrator.browser.get(run["url"]))
    form = {"step": "pay", "index": "0", "resolution": "succeeded", "result": '{"id": 7}'}
    assert administrator.browser.post(run["url"], form).status_code == 302
    assert now()["state"] == "blocked"
    assert not endpoint.calls("after")
    administrator.on_run(run, "steps/pay/settle", resolution="retry").expect(200)

    assert now()["steps"]["pay"]["output"]["results"][0]["output"] == {"id": 7}
    assert (now()["state"], paid(endpoint)) == ("completed", [1, 2, 3, 2])


def test_a_long_list_starts_and_is_cancelled_in_pieces_and_nothing_runs_meanwhile(
    define, agent, reviewer, endpoint, background, monkeypatch
):
    monkeypatch.setattr(progress, "STARTED_AT_ONCE", 2)
    monkeypatch.setattr(endings, "CANCELLED_AT_ONCE", 2)
    define(GATED)
    run = agent.start("flow", {"list": list(range(7))})
    assert (run["state"], len(run["reviews"])) == ("running", 2)
    background()
    assert (agent.run(run)["state"], len(reviewer.pending())) == ("waiting", 7)

    agent.on_run(run, "cancel").expect(200)
    reviewer.approve(reviewer.pending()[0]).expect(200)
    assert not retention.ended_runs().exists()
    background()

    assert agent.run(run)["steps"]["pay"]["items"] == {"cancelled": 7}
    assert not endpoint.received
    assert not reviewer.pending()


def test_lists_nest_and_are_limited_together(play, define, endpoint, monkeypatch):
    define(PAY | {"max_parallel": 2}, name="inner")
    outer = each(sub("all", "inner", input={"list": "{{item}}"}, max_parallel=1))
    monkeypatch.setattr(for_each, "MAX_NESTED_ITEMS", 5)

    run = play(outer, input={"list": [[1, 2, 3], [4, 5], [6]]})()

    assert paid(endpoint) == [1, 2, 3, 4, 5]
    assert "at most 5 items together" in run["output"]["results"][2]["error"]


def test_a_request_for_changes_runs_every_item_again_with_the_feedback(play, reviewer, endpoint):
    now = play(PAY, gate("ok", revise={"step": "pay"}), input={"list": [1, 2]})

    reviewer.decide(now.review("ok"), "request_changes", reason="Again.").expect(200)

    assert now()["steps"]["pay"]["items"] == {"succeeded": 2}
    assert [body.get("feedback") for body in endpoint.bodies("pay")] == [None, None, "Again.", "Again."]


def test_item_and_index_are_reserved_only_inside_for_each(play, endpoint):
    first = call("item", body={"list": ["a"]}, output="index")
    loop = call("pay", for_each="{{item.list}}", body={"n": "{{item}}", "at": "{{index}}"})

    play(first, loop, call("last", body={"was": "{{item.list}}", "too": "{{index.list}}"}))

    assert endpoint.bodies("pay") == [{"n": "a", "at": 0}]
    assert endpoint.bodies("last") == [{"was": ["a"], "too": ["a"]}]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (call("a", body={"n": "{{item}}"}), "Only a step with for_each has it."),
        (call("a", max_parallel=2), "This goes with for_each."),
        (call("a", for_each="all of {{workflow.input}}"), "Expected a list, or one placeholder."),
        (call("a", for_each="{{item}}"), 'no step or output is called "item"'),
        (gate("a", for_each=[1]), "for_each"),
    ],
)
def test_faults_are_found_on_saving(define, step, message):
    assert message in define(step, status=400)["detail"]


def test_moving_an_item_reads_and_writes_no_more_in_a_long_list(define, agent, endpoint):
    fetch = call("fetch", body="{{workflow.input}}")
    define(fetch, call("pay", for_each="{{fetch.list}}", body={"n": "{{item}}", "in": "{{fetch.currency}}"}))

    def work_for_one_item(size):
        run = agent.start("flow", {"list": [f"invoice {n:0>200}" for n in range(size)], "currency": "EUR"})
        executor.run_next()
        sent = []
        with connection.execute_wrapper(lambda run, *what: sent.append(what[:2]) or run(*what)):
            executor.run_next()
        agent.on_run(run, "cancel").expect(200)
        with connection.cursor() as cursor:
            reads = [what for what in sent if what[0].startswith("SELECT") and "$1" not in what[0]]
            read = sum(len(str(cursor.execute(*what) and cursor.fetchall())) for what in reads)
        return len(sent), len(str(sent)) + read

    work_for_one_item(50)
    (statements, size), (more_statements, larger_size) = work_for_one_item(50), work_for_one_item(500)

    assert more_statements == statements
    assert larger_size < size * 1.05


def test_the_page_shows_progress_and_opens_any_item(play, administrator, owner, endpoint):
    endpoint.answers["pay"] = lambda body: Raw(400) if body["n"] == "<b>bad</b>" else body
    run = play(PAY, input={"list": ["good", "<b>bad</b>"]})()

    page = administrator.browser.get(run["url"])
    assert "2 of 2 items have ended 1 succeeded 1 failed" in words(page)
    link = re.search(r'href="([^"]+)\?state=failed"', page.text)[1]
    failed = administrator.browser.get(f"{link}?state=failed")
    assert "&lt;b&gt;bad" in failed.text
    assert "good" not in words(failed)
    assert "Showing only: failed" in words(failed)
    assert "no such item" in words(administrator.browser.get(f"{link}?state=waiting"))
    assert "Attempt 1" in words(administrator.browser.get(f"{link}?index=0"))
    assert "no such item" in words(administrator.browser.get(f"{link}?index=x"))
    assert owner.browser.get(link).status_code == 404
    assert owner.request("GET", f"runs/{run['id']}/steps/pay/items").status_code == 404


@pytest.mark.parametrize("in_sub_runs", [False, True])
def test_the_inbox_and_a_review_offer_its_siblings(play, define, reviewer, agent, in_sub_runs):
    define(gate("ok", data="{{workflow.input}}"), name="one")
    now = play(each(sub("all", "one")) if in_sub_runs else GATED, input=THREE)
    reviewer.approve(agent.start("flow", {"list": [8, 9]})["reviews"][0]).expect(200)

    link = re.search(r'href="([^"]+\?batch=[^"]+)"', reviewer.browser.get("/admin/").text)[1]
    assert link in reviewer.browser.get(now()["reviews"][0]["url"]).text
    ticked = re.findall(r'name="item" value="([^"]+)"', reviewer.browser.get(link).text)
    reviewer.browser.post(link, {"item": ticked, "decision": "approve"})

    assert (now()["output"]["succeeded"], len(reviewer.pending())) == (3, 1)


@pytest.mark.parametrize("in_sub_runs", [False, True])
def test_every_items_secret_is_hidden_and_a_review_stores_only_its_own(
    play, define, rules, administrator, reviewer, endpoint, in_sub_runs
):
    rules(tools=[{"name": "pay", "runs": endpoint.runs("pay"), "secret_fields": ["iban"]}])
    look = each(call("look", requires_approval=True, context="{{item}}"))
    pay = {"id": "pay", "type": "tool", "tool_name": "pay", "requires_approval": True}
    define(pay | {"input": {"iban": "{{workflow.input.n}}"}, "context": "{{workflow.input}}"}, name="one")
    direct = each(pay | {"input": {"iban": "{{item}}"}, "context": "{{item}}"})
    now = play(look, each(sub("pay", "one")) if in_sub_runs else direct, input={"list": ["IBAN-A", "IBAN-B"]})

    shown = []
    for _ in range(2):
        for review in reviewer.pending():
            shown += [review, reviewer.browser.get(review["url"]).text]
            reviewer.approve(review).expect(200)
        shown += [now(), administrator.browser.get(now()["url"]).text, administrator.read("runs")]
    for step in Step.objects.filter(counts__isnull=False):
        shown.append(administrator.read(f"runs/{now.id}/steps/{step.name}/items"))
        shown.append(administrator.browser.get(f"/admin/workflows/run/{now.id}/steps/{step.pk}/").text)

    assert sorted(body["iban"] for body in endpoint.bodies("pay")) == ["IBAN-A", "IBAN-B"]
    assert "IBAN-" not in str(shown)
    assert {len(review.run_secrets) for review in Review.objects.all()} == {1}


def test_after_a_restore_no_item_runs_until_a_person_has_looked(
    define, agent, administrator, endpoint, background
):
    define(PAY | {"max_parallel": 1})
    run = agent.start("flow", THREE)

    recovery.mark_open_work_unknown(timezone.now() - timedelta(hours=1))
    stops.lift(None, actor=COMMAND_LINE)
    background()
    administrator.on_run(run, "steps/pay/settle", resolution="succeeded", index=0).expect(200)
    background()

    assert states(agent.run(run)) == {"pay": "failed"}
    assert not endpoint.received
    assert "may have run since" in agent.run(run)["error"]
