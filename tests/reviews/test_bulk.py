from tests.policy.building import ask, refund

PAGE = "/admin/reviews/review/bulk/"


def test_the_batch_route_gives_each_decision_its_own_result(agent, reviewer):
    good, stale, own = refund(agent, 1), refund(agent, 2), refund(agent, 3, on_behalf_of="rita")
    items = [
        {"id": r["id"], "decision": "approve", "payload_hash": r["payload_hash"]} for r in (good, stale, own)
    ]
    items[1]["payload_hash"] = "old"

    results = reviewer.post("reviews/decisions", decisions=[*items, {"id": "x"}]).expect(200)["results"]

    assert [result["status"] for result in results] == [200, 409, 403, 400]
    assert [agent.get(review)["state"] for review in (good, stale, own)] == ["approved", "pending", "pending"]
    assert agent.post("reviews/decisions", decisions=items).status_code == 403
    assert (
        "SECONDKEY_MAX_BATCH"
        in reviewer.post("reviews/decisions", decisions=items * 67).expect(400)["detail"]
    )


def test_the_page_shows_differences_and_leaves_out_what_is_too_large(agent, reviewer):
    small = [refund(agent, amount, reasoning="Broken") for amount in (1, 2)]
    large = agent.propose("refund", {"order_id": "A-1", "note": "x" * 5000})

    page = reviewer.browser.get(PAGE, {"id": [review["id"] for review in [*small, large]] + ["junk"]})

    [group] = page.context["groups"]
    assert group.common == {"order_id": "A-1", "said: reasoning": "Broken"}
    assert [differing for _, differing in group.items] == [{"amount": 1}, {"amount": 2}]
    assert "too large to show whole" in page.text
    assert large["payload_hash"] not in page.text


def test_a_bulk_vote_is_bound_to_the_hashes_on_screen(rules, agent, reviewer, colleague):
    rules(ask(approvers={"reviewers": 2}))
    reviews = [refund(agent, 1), refund(agent, 2), refund(agent, 3, on_behalf_of="rita")]
    colleague.approve(reviews[0])
    colleague.approve(reviews[1], arguments={"amount": 2000})
    colleague.approve(reviews[2])

    form = {"decision": "approve", "item": [f"{review['id']}:{review['payload_hash']}" for review in reviews]}
    page = reviewer.browser.post(PAGE, form, follow=True)

    assert [agent.get(review)["state"] for review in reviews] == ["approved", "pending", "pending"]
    assert "has changed since you read it" in page.text
