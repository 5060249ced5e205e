from decimal import Decimal

import pytest

from tests.support.endpoint import Raw
from tests.workflows.building import agent_step, branch, call, gate, states, sub


def called(endpoint):
    return [request.path[1:] for request in endpoint.received]


def test_steps_follow_the_one_listed_before_and_pass_results_on(play, endpoint):
    endpoint.answers["worker"] = {"items": [{"price": Decimal("19.90")}], "id": 9007199254740993123}
    body = {
        "by id": "{{first.items[0].price}}",
        "by name": "{{ found.id }}",
        "whole": "{{found.items}}",
        "mixed": "{{workflow.input.n}} at {{found.items.0.price}}",
        "run": "{{workflow.id}}",
        "literal": r"\{{found.id}}",
    }

    run = play(agent_step("first", output="found"), call("second", body=body), input={"n": 2})()

    assert endpoint.calls("second")[0].text == (
        '{"by id":19.90,"by name":9007199254740993123,"whole":[{"price":19.90}],"mixed":"2 at 19.90",'
        f'"run":"{run["id"]}","literal":"{{{{found.id}}}}"}}'
    )
    assert (run["state"], run["output"]["by name"]) == ("completed", 9007199254740993123)


def test_data_is_never_expanded_again(play, endpoint):
    given = {"text": "{{workflow.input.secret}}", "secret": "hunter2"}

    play(
        agent_step("a", input={"t": "{{workflow.input.text}}"}),
        call("b", body={"t": "x {{a.t}}"}),
        input=given,
    )

    assert endpoint.bodies("b") == [{"t": "x {{workflow.input.secret}}"}]


@pytest.mark.parametrize(("flag", "ran"), [(True, ["yes", "after_yes", "end"]), (False, ["no", "end"])])
def test_the_branch_not_taken_is_skipped_with_all_behind_it(play, endpoint, flag, ran):
    run = play(
        branch("check", "{{workflow.input.flag}}", if_true="yes", if_false="no"),
        call("yes"),
        call("after_yes"),
        call("no"),
        call("needs_both", depends_on=["after_yes", "no"]),
        call("end", depends_on=["after_yes", "no"], join="any"),
        input={"flag": flag},
    )()

    assert called(endpoint) == ran
    assert (run["state"], states(run)["needs_both"]) == ("completed", "skipped")


def test_a_branchs_target_depends_on_the_branch_even_as_a_root(play, endpoint):
    play(call("target", depends_on=[]), branch("check", "false", if_true="target", depends_on=[]))

    assert called(endpoint) == []


@pytest.mark.parametrize("join", ["all", "any"])
def test_a_join_waits_for_every_predecessor(play, reviewer, endpoint, join):
    run = play(gate("ok"), call("side", depends_on=[]), call("end", depends_on=["ok", "side"], join=join))
    assert (run()["state"], called(endpoint)) == ("waiting", ["side"])

    reviewer.approve(run.review("ok"))

    assert (run()["state"], called(endpoint)) == ("completed", ["side", "end"])


@pytest.mark.parametrize(
    "steps",
    [
        [gate("g"), call("a")],
        [call("a"), gate("g")],
        [branch("c", "true", if_true="g", if_false="a"), gate("g"), call("a")],
        [call("a"), gate("g", depends_on=[])],
        [call("g", requires_approval=True)],
    ],
    ids=["first", "last", "in a branch", "beside", "gated call"],
)
def test_no_run_completes_while_a_gate_that_it_reached_is_open(play, reviewer, steps):
    run = play(*steps)
    assert run()["state"] == "waiting"

    reviewer.approve(run.review("g"))

    assert run()["state"] == "completed"


def test_a_missing_value_fails_the_step_and_calls_nothing(play, endpoint):
    run = play(call("a", body={"n": "{{workflow.input.amuont}}"}), input={"amount": 1})()

    assert (run["state"], endpoint.received) == ("failed", [])
    assert 'workflow.input has no "amuont". Did you mean "amount"?' in run["steps"]["a"]["error"]


@pytest.mark.parametrize("given", [{}, {"amount": "50000"}, {"amount": None}])
def test_a_condition_that_cannot_be_judged_never_takes_the_unguarded_path(play, endpoint, given):
    check = branch("big", "{{workflow.input.amount}} > 100", if_true="ok", if_false="pay")

    run = play(check, gate("ok"), call("pay"), input=given)()

    assert (run["state"], endpoint.received) == ("failed", [])


def test_on_error_takes_its_branch_and_skips_the_ordinary_successors(play, endpoint):
    endpoint.answers["a"] = Raw(402, b"No funds")

    run = play(call("a", on_error="oops"), call("b"), call("oops", body={"why": "{{a.error}}"}))()

    assert (run["state"], states(run)) == ("completed", {"a": "failed", "b": "skipped", "oops": "succeeded"})
    assert endpoint.bodies("oops") == [{"why": "The reply was HTTP 402: No funds"}]


def test_a_definition_can_shape_its_output(play):
    steps = [branch("c", "true", if_true="a", if_false="b"), call("a", body={"n": 1}), call("b")]

    assert play(*steps, output={"a": "{{a.n}}", "b": "{{b.n}}"})()["output"] == {"a": 1, "b": None}


def test_a_run_keeps_the_versions_that_it_started_with(define, play, reviewer, endpoint):
    define(call("old_inner"), name="inner")
    run = play(gate("ok"), sub("s", "inner"), call("old_outer"))
    define(call("new_inner"), name="inner")
    assert define(call("new_outer"))["version"] == 2

    reviewer.approve(run.review("ok"))

    assert (run()["version"], called(endpoint)) == (1, ["old_inner", "old_outer"])


def test_a_sub_run_pauses_its_parent_and_returns_its_output(define, play, reviewer, endpoint):
    define(gate("ok"), agent_step("work", input={"n": "{{workflow.input.n}}"}), name="inner")
    define(sub("deep", "inner", input="{{workflow.input}}"), name="middle")
    run = play(sub("s", "middle", input={"n": 7}), call("end", body={"got": "{{s.n}}"}))
    assert (run()["state"], states(run())["s"]) == ("waiting", "waiting")

    reviewer.approve(*reviewer.pending())

    assert (run()["state"], endpoint.bodies("end")) == ("completed", [{"got": 7}])


@pytest.mark.parametrize(("keys", "state"), [({}, "rejected"), ({"on_reject": "sorry"}, "completed")])
def test_a_rejection_in_a_sub_run_reaches_its_parent(define, play, reviewer, endpoint, keys, state):
    define(gate("ok"), name="inner")
    run = play(sub("s", "inner", **keys), call("pay"), call("sorry", depends_on=["s"]))

    reviewer.reject(*reviewer.pending())

    assert (run()["state"], called(endpoint)) == (state, ["sorry"] if keys else [])


def test_results_cannot_grow_without_bound(play, settings):
    settings.SECONDKEY_MAX_BODY_BYTES = 5000

    run = play(call("a", body=["{{workflow.input}}"] * 2), input={"text": "x" * 3000})()

    assert "SECONDKEY_MAX_BODY_BYTES" in run["error"]
