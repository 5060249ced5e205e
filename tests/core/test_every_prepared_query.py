"""Each of the product's prepared queries gives what the plain ORM gives, on rows that the product wrote."""

from django.db import models
from django.test import Client

from core.api import longpoll
from core.db import prepared
from gateway import access, services
from tests.gateway.test_oauth import App
from tests.policy.building import allow, ask, refund
from tests.support.mcp_server import McpStandIn
from tests.support.workers import lease_next
from tests.workflows.building import agent_step, gate, sub, wait
from workflows import current


def described(value):
    """With its annotations, and the rows that came with it."""
    if not isinstance(value, models.Model):
        return value
    own = {name: each for name, each in vars(value).items() if not name.startswith("_")}
    return own, {name: described_once(each) for name, each in value._state.fields_cache.items()}


def described_once(related):
    return related and {name: each for name, each in vars(related).items() if not name.startswith("_")}


def test_every_prepared_query_answers_like_the_plain_one(
    monkeypatch, define, rules, agent, reviewer, colleague, endpoint, background, clock, apply
):
    with_rows, fetch = set(), prepared.Prepared.__call__

    def compared(query, *arguments):
        rows = fetch(query, *arguments)
        plain = list(query.build(*arguments))
        assert sorted(map(described, rows), key=repr) == sorted(map(described, plain), key=repr)
        with_rows.update([query] if rows else [])
        return rows

    monkeypatch.setattr(prepared.Prepared, "__call__", compared)
    served = {"name": "pay", "runs": endpoint.runs("pay")}
    rules(
        allow(tools=["pay"]), ask(tools=["refund"], approvers={"reviewers": 2}, hold_run=True), tools=[served]
    )

    review = refund(agent, 5, run_id="r", idempotency_key="k")
    agent.post("reviews", tool="refund", arguments=review["arguments"], idempotency_key="k").expect(200)
    agent.act(review, "messages", text="Hello").expect(200)
    reviewer.act(review, "pass", to="olive").expect(200)
    agent.propose("pay", run_id="r")
    background()
    colleague.approve(review).expect(200)
    reviewer.reject(review).expect(200)
    refund(agent, 5), refund(agent, 6, run_id="r")

    define(agent_step("a"), gate("ok"), agent_step("b", input="{{a}}"), name="inner")
    define(sub("inside", "inner"))
    agent.start("flow")
    lease_next()
    clock.advance(seconds=11)
    background()
    run = agent.start("flow")
    background()
    [review] = agent.run(run)["reviews"]
    reviewer.browser.get(review["url"])
    reviewer.approve(review).expect(200)
    background()
    replay = {"asgi.scope": {longpoll.REPLAY: longpoll.Replay(run["id"], 200)}}
    path = f"/api/v1/reviews/{review['id']}/decision?wait=1"
    Client().post(path, headers={"Authorization": f"Bearer {reviewer.key}"}, **replay)
    run = agent.start("flow")
    background()
    agent.on_run(run, "cancel").expect(200)
    define(agent_step("a", for_each=[1]), wait("rest", seconds=1), gate("ok", depends_on=[]))
    agent.start("flow")
    background()
    clock.advance(seconds=2)
    background()
    define(*(gate(f"s{n}") for n in range(current.MOST_READ_AT_ONCE + 1)))
    reviewer.approve(agent.start("flow")["reviews"][0]).expect(200)
    agent.read("reviews?q=refund")
    agent.propose()
    agent.read("reviews?q=refund")

    files = {"name": "files", "url": McpStandIn(endpoint).url, "roles": ["reviewers"]}
    apply({"mcp_servers": [files]})
    token = App().sign_in(reviewer)["access_token"]
    connection = access.connect("files", token, access.connect("files", token))
    for _ in range(2):
        services.begin(connection, services.Asked("read", {}, "request", "run", None))

    products = [query for query in prepared.every if not query.build.__module__.startswith("tests.")]
    assert [query.build.__qualname__ for query in products if query not in with_rows] == []
