from datetime import datetime, timedelta

import pytest

from core.api.output import QuickOutput
from tests.support import cast


def lifetime(review):
    return datetime.fromisoformat(review["expires_at"]) - datetime.fromisoformat(review["created_at"])


def test_a_review_comes_back_with_what_it_was_created_with(agent):
    given = {
        "instructions": "Check the amount.",
        "reasoning": "  It broke.\n",
        "context": {"ticket": 7},
        "on_behalf_of": "someone@example.com",
        "run_id": "run-1",
        "node_id": "node-1",
        "editable": False,
        "idempotency_key": "k",
        "checkpoint": {"step": [1, 2]},
    }

    review = agent.get(agent.propose("refund", {"amount": 120}, **given))

    assert review | given == review
    assert (review["state"], review["agent"], review["approvers"]) == (
        "pending",
        "support-bot",
        {"reviewers": 1},
    )
    assert review["arguments"] == review["original_arguments"] == {"amount": 120}
    assert review["execution"]["state"] == "unclaimed"
    assert [option["value"] for option in review["options"]] == ["approve", "reject"]


def test_the_checkpoint_goes_only_to_its_agent(agent, reviewer):
    review = agent.propose(checkpoint={"private": "scratchpad"})

    assert "scratchpad" not in str(reviewer.get(review)) + str(reviewer.pending())
    assert "scratchpad" not in reviewer.browser.get(review["url"]).text


def test_the_same_key_gives_the_same_review_whatever_the_order_and_spelling(agent):
    first = agent.propose("refund", {"a": 1, "b": 2}, idempotency_key="k")

    again = agent.post(
        "reviews", b'{"tool": "refund", "arguments": {"b": 2.0, "a": 1}, "idempotency_key": "k"}'
    )

    assert again.expect(200)["id"] == first["id"]


def test_the_same_key_still_matches_after_an_edit(agent, reviewer):
    review = agent.propose("refund", {"amount": 500}, idempotency_key="k")
    reviewer.approve(review, arguments={"amount": 50})

    again = agent.post("reviews", tool="refund", arguments={"amount": 500}, idempotency_key="k")

    assert again.expect(200)["arguments"] == {"amount": 50}


@pytest.mark.parametrize(
    ("tool", "amount"), [("charge", 1), ("refund", 2), ("refund", True), ("refund", "1")]
)
def test_the_same_key_for_another_call_is_refused(agent, tool, amount):
    agent.propose("refund", {"amount": 1}, idempotency_key="k")

    reply = agent.post("reviews", tool=tool, arguments={"amount": amount}, idempotency_key="k")

    assert reply.expect(409)["code"] == "idempotency_key_reused"


def test_keys_of_different_agents_do_not_meet(agent):
    assert agent.propose(idempotency_key="k")["id"] != cast.agent("other").propose(idempotency_key="k")["id"]


def test_equal_payloads_get_different_hashes(agent):
    assert agent.propose()["payload_hash"] != agent.propose()["payload_hash"]


def test_an_agent_can_shorten_its_deadline_but_not_lengthen_it(agent):
    assert lifetime(agent.propose(timeout_seconds=60)) == timedelta(seconds=60)
    assert lifetime(agent.propose(timeout_seconds=10**8)) == timedelta(hours=24)


@pytest.mark.parametrize("field", ["approvers", "state", "rule", "expires_at", "on_timeout"])
def test_an_agent_cannot_set_what_policy_decides(agent, field):
    reply = agent.post("reviews", tool="refund", arguments={}, **{field: "approved"})

    assert reply.expect(400)["errors"][0]["path"] == field


def test_a_claim_id_on_a_pending_review_claims_nothing(agent):
    assert agent.propose(claim_id="c")["execution"]["claimed_by_you"] is False


def test_an_agent_at_its_limit_of_pending_reviews_is_told_to_come_back(agent, settings):
    settings.SECONDKEY_MAX_PENDING_REVIEWS = 1
    first = agent.propose()

    reply = agent.post("reviews", tool="refund", arguments={})

    assert "SECONDKEY_MAX_PENDING_REVIEWS" in reply.expect(429)["detail"]
    assert reply.headers["Retry-After"]
    agent.act(first, "cancel")
    agent.propose()


def test_lists_are_filtered_and_paged_newest_first(agent, reviewer):
    made = [agent.propose("refund", run_id="r")["id"] for _ in range(5)]
    reviewer.reject(agent.propose("email", run_id="r"))
    cast.agent("other").propose("refund", run_id="r")

    seen, path = [], "/api/v1/reviews?state=pending&run_id=r&agent=support-bot&limit=2"
    while path:
        page = reviewer.read(path.removeprefix("http://testserver"))
        seen += [review["id"] for review in page["results"]]
        path = page["next"]

    assert seen == made[::-1]
    assert [review["state"] for review in agent.read("reviews/?tool=email")["results"]] == ["rejected"]


def test_a_longer_list_costs_no_more_queries(agent, reviewer, django_assert_num_queries):
    for _ in range(10):
        reviewer.approve(agent.propose())
    reviewer.read("reviews?limit=2")  # Loads the snapshot of the configuration.

    for limit in (2, 10):
        with django_assert_num_queries(8):
            assert len(reviewer.read(f"reviews?limit={limit}")["results"]) == limit


def test_the_quick_serializer_gives_what_drfs_own_gives(agent, reviewer, monkeypatch):
    review = reviewer.approve(agent.propose(context={"a": 1}), arguments={"amount": 5}).expect(200)
    agent.claim(review).expect(200)
    quick = agent.request("GET", f"reviews/{review['id']}").text

    monkeypatch.delattr(QuickOutput, "to_representation")

    assert agent.request("GET", f"reviews/{review['id']}").text == quick
