import pytest

from tests.policy.building import ask, deny, refund
from tests.support import cast

HERE = {"run_id": "r", "node_id": "n"}


@pytest.fixture
def granted(rules, agent, reviewer):
    def grant(scope="run"):
        rules(deny(when="args.amount > 9000"), ask(when="args.amount > 1000", approvers={"finance": 1}))
        reviewer.approve(refund(agent, 5, **HERE), auto_approve=scope).expect(200)
        return reviewer.read("grants")["results"][0]

    return grant


def test_each_use_runs_its_own_arguments_and_leaves_its_own_review(granted, agent, reviewer):
    granted()

    review = refund(agent, 7, "A-2", claim_id="c", run_id="r", node_id="another")

    assert (review["state"], review["arguments"]["amount"], review["execution"]["claimed_by_you"]) == (
        "approved",
        7,
        True,
    )
    assert (review["decided_by"], review["decided_by_kind"]) == ("rita", "grant")
    assert reviewer.read("grants")["results"][0]["uses"] == 1


def test_a_grant_covers_only_its_agent_tool_rule_run_and_node(granted, agent):
    granted("node")

    outside = [
        refund(cast.agent("other"), 5, **HERE),
        agent.propose("credit", {"amount": 5}, **HERE),
        refund(agent, 5000, **HERE),
        refund(agent, 5, run_id="other", node_id="n"),
        refund(agent, 5, run_id="r", node_id="other"),
        refund(agent, 5),
        refund(agent, 5, on_behalf_of="rita", **HERE),
    ]

    assert {review["state"] for review in outside} == {"pending"}
    assert [refund(agent, 9999, **HERE)["state"], refund(agent, 5, **HERE)["state"]] == [
        "rejected",
        "approved",
    ]


@pytest.mark.parametrize(
    "ending", ["revoked", "expired", "role lost", "quorum raised", "a rejection in the run"]
)
def test_a_grant_ends(granted, rules, agent, reviewer, colleague, clock, ending):
    grant = granted()

    match ending:
        case "revoked":
            assert colleague.post(f"grants/{grant['id']}/revoke").status_code == 404
            assert "used 0 times" in reviewer.browser.get("/admin/reviews/review/grants/").text
            reviewer.browser.post(f"/admin/reviews/review/grants/{grant['id']}/")
        case "expired":
            clock.advance(hours=9)
        case "role lost":
            reviewer.account.groups.clear()
        case "quorum raised":
            rules(default={"approvers": {"reviewers": 2}})
        case _:
            cast.person("fin", "finance").reject(refund(agent, 5000, "A-9", **HERE)).expect(200)

    assert refund(agent, 5, **HERE)["state"] == "pending"


@pytest.mark.parametrize(("fields", "seats"), [({}, 1), ({"run_id": "r"}, 1), (HERE, 2)])
def test_a_grant_that_cannot_be_given_leaves_the_vote_uncast(rules, agent, reviewer, fields, seats):
    rules(ask(approvers={"reviewers": seats}))
    review = refund(agent, 5, **fields)

    assert reviewer.approve(review, auto_approve="node").expect(400)["code"] == "not_grantable"
    assert agent.get(review) == review


def test_a_reviewer_grants_in_advance_only_what_they_could_approve_alone(
    rules, agent, reviewer, administrator
):
    rules(ask(when="args.amount > 1000", approvers={"finance": 1}))
    grant = {"agent": "support-bot", "tool": "refund", "run_id": "r"}

    assert reviewer.post("grants", **grant, rule="large").status_code == 403
    assert (
        administrator.post("grants", **grant).status_code == agent.post("grants", **grant).status_code == 403
    )
    assert reviewer.post("grants", **grant | {"run_id": ""}).status_code == 400
    reviewer.browser.post("/admin/reviews/review/grants/", grant | {"rule": "default"})

    assert refund(agent, 5, run_id="r")["state"] == "approved"
    assert administrator.read("grants")["results"][0]["giver"] == "rita"
