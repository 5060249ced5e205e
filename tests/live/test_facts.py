from concurrent.futures import ThreadPoolExecutor

import pytest

from secondkey import Client, Expired, Unavailable
from tests.support.endpoint import Raw
from tests.support.waiting import until

WAITING = 12  # Several times the server's threads.


def test_a_source_that_hangs_delays_only_the_calls_that_need_it(new_site, endpoint):
    order = {"http": {"url": endpoint.url + "/{{args.order}}"}, "watch": True, "timeout": 20}
    tools = [{"name": "refund", "facts": {"order": order}}]
    policy = {"rules": [{"name": "small", "when": "args.amount < 10", "effect": "allow"}]}
    site = new_site(SECONDKEY_WEB_THREADS="2").populate(tools=tools, policy=policy).start()
    agent, rita, sdk = (
        site["support-bot"],
        site["rita"],
        Client(site.url, site.keys["support-bot"], retry_for=0),
    )
    endpoint.answers = {"slow": lambda body: endpoint.stall({"paid": 5}), "quick": {"paid": 5}}
    call = {"tool": "refund", "arguments": {"order": "slow", "amount": 5}, "idempotency_key": "same"}

    with ThreadPoolExecutor(WAITING) as pool:
        slow = [pool.submit(agent.post, "reviews", call) for _ in range(WAITING)]
        until(lambda: len(endpoint.calls("slow")) == WAITING)
        assert agent.propose("email", {"amount": 1})["state"] == "approved"
        assert agent.propose("refund", {"order": "quick", "amount": 5})["state"] == "approved"
        assert not any(each.done() for each in slow)
        endpoint.release.set()
    assert sorted(each.result().status_code for each in slow) == [200] * (WAITING - 1) + [201]

    # A batch is replayed for each edit's facts, and must still decide each review once.
    pending = [agent.propose("refund", {"order": "quick", "amount": amount}) for amount in (20, 30)]
    edit = {"decision": "approve", "arguments": {"order": "slow", "amount": 15}}
    items = [{"id": each["id"], "payload_hash": each["payload_hash"]} for each in pending]
    batch = [items[0] | {"decision": "reject"}, items[1] | edit]
    results = rita.post("reviews/decisions", decisions=batch)["results"]
    assert [each["review"]["state"] for each in results] == ["rejected", "approved"]

    endpoint.answers["slow"] = Raw(500)
    with pytest.raises(Unavailable, match="facts are unchanged"):
        sdk.execute(pending[1]["id"], pytest.fail)
    endpoint.answers["slow"] = {"paid": 0}
    with pytest.raises(Expired) as refusal:
        sdk.execute(pending[1]["id"], pytest.fail)
    assert refusal.value.review.void_reason == "facts_changed"
