import sqlite3
import threading
from contextlib import closing
from decimal import Decimal

import pytest
from django.core.management import CommandError

from tests.facts import functions
from tests.facts.conftest import within_paid
from tests.policy.building import allow, ask, refund
from tests.support.endpoint import HANG_UP, Raw
from tools.facts import fetching
from tools.models import Tool


def test_a_rule_compares_the_amount_with_what_was_paid(shop, agent, reviewer):
    shop.open(within_paid)

    allowed, held = refund(agent, Decimal("84.20")), refund(agent, Decimal("84.21"))

    assert (allowed["state"], held["state"]) == ("approved", "pending")
    assert reviewer.get(held)["facts"] == {"order": shop.endpoint.answers["orders/A-1"]}
    assert reviewer.get(held)["fact_errors"] == {}


def test_later_facts_read_earlier_ones_by_sql_and_from_python(
    shop, apply, agent, reviewer, tmp_path, monkeypatch
):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database, database:
        database.execute("CREATE TABLE customers AS SELECT 7 AS id, 'gold' AS tier")
    apply({"databases": {"default": "sqlite:///shop.db"}})
    monkeypatch.setenv("SHOP_AUTH", "Bearer sesame")
    shop.set(customer_id=7)
    shop.source["http"]["headers"] = {"Authorization": "env:SHOP_AUTH"}
    query = {"query": "SELECT tier FROM customers WHERE id = $1", "params": ["{{facts.order.customer_id}}"]}
    facts = {
        "order": shop.source,
        "customer": {"sql": query},
        "history": {"python": "tests.facts.functions:history"},
        "write": {"sql": {"query": "DELETE FROM customers"}},
    }
    shop.open(ask("gold", when='facts.customer.tier == "gold"'), facts=facts)

    review = reviewer.get(refund(agent, 5))

    assert (review["rule"], review["rule_error"]) == ("gold", None)
    history = {"order": "A-1", "since": "2024-05-15", "share": Decimal("0.1"), "paid": Decimal("84.2")}
    assert review["facts"]["history"] == history
    assert review["fact_errors"] == {"write": "The query failed: it may only read"}
    assert shop.endpoint.received[0].headers["Authorization"] == "Bearer sesame"


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (Raw(500, b"Oops"), "HTTP 500: Oops"),
        (Raw(404), "HTTP 404"),
        (Raw(302, b"", (("Location", "/orders/A-2"),)), "Redirects are not followed"),
        (Raw(200, b"<html>Sign in</html>", (("Content-Type", "text/html"),)), "Not valid JSON"),
        (Raw(200, b""), "Not valid JSON"),
        (Raw(200, b'{"paid": NaN}'), "NaN is not a JSON number"),
        (Raw(200, b'{"paid": 1, "paid": 900}'), "appears twice"),
        (Raw(200, b'"' + b"x" * 6000 + b'"'), "5,000 bytes"),
        (HANG_UP, "broke"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_source_that_is_wrong_lets_nothing_through(shop, agent, reviewer, settings, answer, said):
    shop.open(allow("anything"))
    settings.SECONDKEY_MAX_BODY_BYTES = 5000
    shop.answer(answer)

    review = reviewer.get(refund(agent, 5))

    assert (review["state"], review["facts"]) == ("pending", {})
    assert said in review["fact_errors"]["order"]
    assert shop.asked == ["/orders/A-1"]


def test_each_failing_source_has_its_own_error_and_the_others_are_still_fetched(shop, agent, reviewer):
    shop.endpoint.answers["slow"] = shop.endpoint.stall
    facts = {
        "slow": {"http": {"url": shop.endpoint.url + "/slow"}, "timeout": "0.2s"},
        "after": {"http": {"url": shop.endpoint.url + "/{{facts.slow.id}}"}},
        "broken": {"python": "tests.facts.functions:broken"},
        "shapeless": {"python": "tests.facts.functions:shapeless"},
        "order": shop.source,
    }
    shop.open(facts=facts)

    review = reviewer.get(refund(agent, 5))

    errors = review["fact_errors"]
    assert list(review["facts"]) == ["order"]
    assert "time" in errors["slow"]
    assert errors["after"] == 'It needs the fact "slow", which is missing.'
    assert "No such order." in errors["broken"]
    assert "no JSON form" in errors["shapeless"]


def test_functions_that_never_return_cannot_pile_up(shop, agent, reviewer, monkeypatch):
    monkeypatch.setitem(fetching._places, "refund", threading.Semaphore(1))
    shop.open(facts={"order": {"python": "tests.facts.functions:hanging", "timeout": Decimal("0.05")}})

    first, second = (reviewer.get(refund(agent, amount))["fact_errors"]["order"] for amount in (1, 2))
    functions.release.set()

    assert first == "There was no answer within the time limit of 0.05 s."
    assert "still waiting" in second


def test_a_source_s_error_does_not_quote_its_credential(shop, agent, reviewer):
    shop.source["http"]["headers"] = {"Authorization": "Bearer sesame"}
    shop.open()
    shop.answer(Raw(401, b"sesame is wrong"))

    assert reviewer.get(refund(agent, 5))["fact_errors"] == {
        "order": "The reply was HTTP 401: [secret] is wrong"
    }


def test_no_value_leads_the_request_to_another_path(shop, agent, reviewer):
    shop.open(allow())
    values = [
        "../admin",
        "..",
        ".",
        "",
        "a/b",
        "a\\b",
        "%2e%2e",
        "..%2fadmin",
        "..;",
        "a\r\nX: y",
        None,
        ["A-1"],
        "x" * 3000,
    ]

    reviews = [reviewer.get(refund(agent, 5, order=value)) for value in values]

    assert shop.asked == []
    assert all("{{args.order_id}}" in review["fact_errors"]["order"] for review in reviews)


def test_other_values_stay_inside_their_segment_or_parameter(shop, agent):
    url = shop.endpoint.url + "/orders/{{args.order_id}}/lines?of={{args.of}}&mine=1"
    shop.open(facts={"order": {"http": {"url": url}}})

    agent.propose("refund", {"order_id": "a?b#c@d é%41", "of": "../x&mine=0"})
    agent.propose("refund", {"order_id": 17, "of": "{{args.order_id}}"})

    assert shop.asked == [
        "/orders/a%3Fb%23c%40d%20%C3%A9%2541/lines?of=..%2Fx%26mine%3D0&mine=1",
        "/orders/17/lines?of=%7B%7Bargs.order_id%7D%7D&mine=1",
    ]


def test_a_repeated_proposal_does_not_ask_the_source_again(shop, agent):
    shop.open(within_paid)
    first = refund(agent, 5, idempotency_key="k", claim_id="c")
    shop.answer(Raw(500))

    again = agent.post(
        "reviews", tool="refund", arguments=first["arguments"], idempotency_key="k", claim_id="c"
    )

    assert (again.status_code, again["id"], again["execution"]["claimed_by_you"]) == (200, first["id"], True)
    assert shop.asked == ["/orders/A-1"]


def test_a_call_that_is_refused_anyway_asks_no_source(shop, agent, administrator):
    shop.open(schema={"properties": {"amount": {"type": "number"}}})

    agent.post("reviews", tool="refund", arguments={"order_id": "A-1", "amount": "5"}).expect(400)
    administrator.post("stops").expect(200, 201)
    agent.post("reviews", tool="refund", arguments={"order_id": "A-1", "amount": 5}).expect(409)

    assert shop.asked == []


def test_a_look_alike_name_gets_the_tool_s_facts(shop, agent, reviewer):
    shop.open()

    assert "order" in reviewer.get(agent.propose("refund\u200b"))["facts"]


def get(url, **keys):
    return {"order": {"http": {"url": url}, **keys}}


@pytest.mark.parametrize(
    ("facts", "said"),
    [
        (get("https://{{args.shop}}/orders"), "facts.order.http.url: Write out the host"),
        (get("https://shop.example.com{{args.path}}"), "Write out the host"),
        (get("https://shop.example.com:{{args.port}}/x"), "Write out the host"),
        (get("https://shop.example.com/{{order_id}}"), "must begin with args. or facts."),
        (get("https://shop.example.com/{{facts.order.id}}"), "listed before this one"),
        (get("https://shop.example.com/{{args.id"), "is not a placeholder"),
        (get("https://shop.example.com/", watch="status"), "a list of paths"),
        (get("https://shop.example.com/", wacth=True), 'Did you mean "watch"?'),
        (get("https://shop.example.com/", timeout="soon"), "is not a duration"),
        (get("https://shop.example.com/", python="a:b"), "exactly one of http, sql and python"),
        ({"order": {"sql": {"query": "SELECT {{args.id}}"}}}, "Write $1"),
        ({"order": {"sql": {"query": "SELECT 1"}}}, 'There is no database "default"'),
        ({"the-order": {"python": "a:b"}}, "letters, digits and _"),
        ({"order": None}, "facts.order"),
        (["order"], "Expected each fact's name"),
    ],
)
def test_a_mistake_in_a_declaration_is_named(shop, facts, said):
    with pytest.raises(CommandError) as refusal:
        shop.open(facts=facts)

    assert said in str(refusal.value)


def test_the_admin_takes_facts_but_not_code_or_the_environment(administrator):
    def save(facts, **fields):
        form = {"name": "refund", "facts": facts, **fields}
        return administrator.browser.post("/admin/tools/tool/add/", form).content.decode()

    source = "order: {http: {url: 'https://shop.example.com/{{args.id}}'%s}}"

    assert "Only the configuration file" in save("order: {python: 'os:system'}")
    assert "Only the configuration file" in save(source % ", headers: {A: 'env:SECRET'}")
    assert "order.http.url: Write out the host" in save("order: {http: {url: 'https://{{args.id}}/'}}")
    assert "Did you mean &quot;order&quot;?" in save(source % "", summary="{{facts.ordr.paid}}")
    save(source % "")
    assert list(Tool.objects.get().facts) == ["order"]
