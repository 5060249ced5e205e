import pytest

from tests.policy.building import allow, ask, deny
from tests.support import cast
from tests.workflows.building import agent_step, call, gate

WORKER = {"tools": ["agent:worker"]}


@pytest.mark.parametrize(
    ("rule", "state", "has_review"),
    [
        (deny(tools=["refund"]), "completed", False),
        (deny(agents=["support-bot"]), "completed", False),
        (allow(**WORKER, when="args.n < 10"), "completed", True),
        (allow(**WORKER, when="args.n < 2"), "waiting", True),
        (ask(**WORKER, agents=["flow"]), "waiting", True),
        (deny(when="args.n > 1"), "rejected", True),
    ],
)
def test_policy_judges_a_step_and_the_default_covers_only_named_tools(
    rules, play, endpoint, rule, state, has_review
):
    rules(rule)

    run = play(agent_step("a", input={"n": 5}))()

    assert (run["state"], bool(run["steps"]["a"]["review_id"])) == (state, has_review)
    assert len(endpoint.received) == (state == "completed")


def test_an_allow_rule_does_not_remove_a_steps_own_gate(rules, play):
    rules(allow())

    assert play(agent_step("a", requires_approval=True))()["state"] == "waiting"


def test_a_steps_own_gate_cannot_weaken_a_rule(rules, play, reviewer, clock):
    rules(ask(**WORKER, approvers={"finance": 1}))
    weak = {"approver_role": "reviewers", "allow_self_approval": True, "on_timeout": "approve"}
    run = play(agent_step("a", requires_approval=True, approval_timeout_seconds=5, **weak), by=reviewer)

    assert run.review("a")["approvers"] == {"reviewers": 1, "finance": 1}
    assert reviewer.approve(run.review("a")).status_code == 403
    clock.advance(seconds=6)
    assert run()["state"] == "expired"


def test_an_edit_of_a_gated_step_meets_policy_again(rules, play, reviewer):
    rules(deny(**WORKER, when="args.n > 100"))
    review = play(agent_step("a", input={"n": 5}, editable=True)).review("a")

    assert reviewer.approve(review, arguments={"n": 500}).expect(400)["code"] == "edit_denied"


@pytest.mark.parametrize("step", [gate("a"), agent_step("a", requires_approval=True)])
def test_a_rejected_step_is_not_remembered_against_the_next_run(play, reviewer, step):
    reviewer.reject(play(step).review("a"))

    assert play()()["state"] == "waiting"


def test_a_tools_schema_and_secrets_hold_in_a_run(rules, play, reviewer, administrator, endpoint):
    tool = {
        "name": "pay",
        "runs": endpoint.runs("pay"),
        "secret_fields": ["pan"],
        "schema": {"required": ["n"]},
    }
    rules(tools=[tool])
    step = {"id": "a", "type": "tool", "tool_name": "pay", "input": "{{workflow.input}}"}
    assert "n: This is required" in play(step)()["error"]

    run = play(
        gate("ok", context="{{workflow.input}}", data="{{workflow.input}}"),
        step,
        input={"n": 1, "pan": "4000-made-up"},
    )
    page = reviewer.browser.get(run.review("ok")["url"]).text
    reviewer.approve(run.review("ok"), arguments=run.review("ok")["arguments"] | {"n": 2})

    assert (
        "made-up" not in str([run(), run.review("ok")]) + page + administrator.browser.get(run()["url"]).text
    )
    assert endpoint.bodies("pay") == [{"n": 1, "pan": "4000-made-up"}]


def test_bar_owner_keeps_out_the_workflows_owner(rules, define, play):
    boss = cast.person("boss", "reviewers", admin=True)
    rules(ask(**WORKER, bar_owner=True))
    define(agent_step("a"), by=boss)

    assert boss.approve(play().review("a")).expect(403)["code"] == "owner"


def test_a_spent_budget_leaves_a_step_to_the_default_though_no_rule_names_its_tool(rules, play, endpoint):
    rules(allow(agents=["flow"], budget={"count": 1, "per": "1d"}), default={"effect": "deny"})

    states = [play(call("a"))()["state"], play()()["state"]]

    assert (states, len(endpoint.received)) == (["completed", "rejected"], 1)


def test_what_an_allow_rule_without_tools_leaves_out_goes_to_the_default(rules, play):
    rules(allow(agents=["flow"], when="args.amount < 100"))
    step = agent_step("pay", input="{{workflow.input}}")

    assert [play(step, input={"amount": amount})()["state"] for amount in (50, 5000)] == [
        "completed",
        "waiting",
    ]
