from urllib.parse import quote

import pytest

from reviews.models import SearchProgress, SearchText
from reviews.search import index
from tests.facts.conftest import shop  # noqa: F401
from tests.policy.building import ask
from tests.support import cast, commands

CREDIT = {"customer": "Åsa Öberg", "amount": 40, "currency": "SEK", "kind": "goodwill", "order_id": "ZX-7781"}
HISTORY = "/admin/reviews/review/"


def found(caller, text, more=""):
    return [each["id"] for each in caller.read(f"reviews?q={quote(text)}{more}")["results"]]


def test_any_text_of_a_call_or_its_background_is_found_in_any_letter_case(agent, reviewer):
    agent.propose("issue_credit", {"order_id": "AB-1", "customer": "Bo"})
    credit = agent.propose(
        "issue_credit",
        CREDIT | {"lines": [{"sku": 'mug "XL" 100%'}]},
        reasoning="Paketet kom fram på Große Straße",
        context={"ticket": {"subject": "请尽快退款给我"}},
        transcript=[{"role": "user", "text": "My parcel is\ndented"}],
        on_behalf_of="dana@example.com",
    )
    texts = [
        "ZX-7781",
        "zx-77",
        "åsa",
        "A\u030asa ÖBERG",
        "strasse",
        "尽快退",
        "退",
        "dented parcel",
        "dana@",
    ]
    texts += ['"åsa öberg"', '"xl"', "100%", "goodwill", credit["id"], credit["id"][:8], credit["url"]]

    assert {text: found(reviewer, text) for text in texts} == {text: [credit["id"]] for text in texts}
    for text in ["åsa bo-", "asa", "z%1", "zx_7781", "\0", "' OR 1=1 --", 'zx-"OR"781', "NEAR(x*"]:
        assert found(reviewer, text) == [], text


def test_the_inbox_and_history_search_the_same_text(agent, reviewer):
    credit, other = agent.propose("issue_credit", CREDIT), agent.propose()

    def shown(url):
        page = reviewer.browser.get(url).text
        return [review["id"] in page for review in (credit, other)]

    assert shown("/admin/?q=zx-7781") == shown(f"{HISTORY}?q=ÅSA") == [True, False]
    reviewer.reject(credit, reason="Already compensated").expect(200)
    assert shown(f"{HISTORY}?q=compensated&state__exact=rejected") == [True, False]
    assert f"{HISTORY}?q=zx-7781" in reviewer.browser.get("/admin/?q=zx-7781").text


def test_an_edit_is_found_and_so_is_what_was_proposed(agent, reviewer):
    credit = agent.propose("issue_credit", CREDIT)
    assert found(reviewer, "zx-9000") == []

    reviewer.approve(credit, arguments=CREDIT | {"order_id": "ZX-9000"}).expect(200)

    assert found(reviewer, "zx-9000") == found(reviewer, "zx-7781") == [credit["id"]]


def test_dates_count_whole_days(agent, reviewer, clock):
    first, day = agent.propose(), clock.now().date()
    clock.advance(days=7)
    second = agent.propose(arguments={"amount": 2})

    assert found(reviewer, "refund", f"&since={day}&until={day}") == [first["id"]]
    assert found(reviewer, "", f"&since={second['created_at']}") == [second["id"]]
    page = reviewer.browser.get(f"{HISTORY}?q=&since=&until={day}").text
    assert (first["id"] in page, second["id"] in page) == (True, False)
    assert "2026-03-31" in str(reviewer.request("GET", "reviews?since=last+week").expect(400))
    assert reviewer.request("GET", f"reviews?q={'x' * 501}").expect(400)["errors"][0]["path"] == "q"


def test_what_is_found_comes_in_pages_with_the_newest_first(agent, reviewer):
    ids = [agent.propose(arguments={"order": f"ZX-{number}"})["id"] for number in range(3)]

    first = reviewer.read("reviews?q=zx&limit=2")
    second = reviewer.read("reviews?" + first["next"].partition("?")[2])

    assert [each["id"] for each in first["results"] + second["results"]] == ids[::-1]


def test_a_secret_is_never_found_even_if_it_became_one_later(agent, reviewer, rules):
    card = {"card": "4111-1111", "note": "card 4111-1111 again", "pin": "pin-7733"}
    rules(tools=[{"name": "charge", "secret_fields": ["card"]}])
    charge = agent.propose("charge", card, reasoning="Charge 4111-1111")
    assert (found(reviewer, "4111-"), found(agent, "4111-")) == ([], [])
    assert found(reviewer, "pin-7733") == [charge["id"]]

    rules(tools=[{"name": "charge", "secret_fields": ["card", "pin"]}])
    reviewer.get(charge)

    assert (found(reviewer, "pin-7733"), found(reviewer, "again")) == ([], [charge["id"]])


def test_only_those_who_may_read_the_facts_find_them(shop, agent, reviewer, colleague, administrator, owner):  # noqa: F811
    shop.open(ask(tools=["refund"]), summary="Refund {{facts.order.status}}")
    review = agent.propose("refund", {"order_id": "A-1", "amount": 5}, on_behalf_of="colin")
    outsider = cast.person("fay", "finance")

    for text in ["ring twice", "delivered", "a-1 ring"]:
        assert found(reviewer, text) == found(administrator, text, "&scope=all") == [review["id"]]
        assert found(agent, text) == found(colleague, text) == found(outsider, text) == []
    assert found(agent, "a-1") == found(colleague, "a-1") == [review["id"]]
    assert found(outsider, "a-1") == found(outsider, review["id"]) == []


def test_what_retention_removed_is_no_longer_found(agent, reviewer, clock):
    credit = reviewer.reject(agent.propose("issue_credit", CREDIT)).expect(200)
    assert found(reviewer, "öberg") == [credit["id"]]
    clock.advance(days=2)

    commands.run("purge", "--older-than", "1d")

    assert not SearchText.objects.filter(text__contains="öberg")
    assert (found(reviewer, "öberg"), found(reviewer, "issue_credit")) == ([], [credit["id"]])


def test_a_purge_during_indexing_leaves_no_text_behind(agent, reviewer, clock, monkeypatch):
    reviewer.reject(agent.propose("issue_credit", CREDIT)).expect(200)
    clock.advance(days=2)
    read = index.search_text_of

    def read_then_purge(review):
        text = read(review)
        commands.run("purge", "--older-than", "1d")
        return text

    monkeypatch.setattr(index, "search_text_of", read_then_purge)

    assert found(reviewer, "öberg") == []


@pytest.mark.parametrize("limit", [{"BATCH": 2}, {"BATCH_BYTES": 1}])
def test_a_worker_indexes_old_and_new_reviews_and_a_search_says_when_it_is_not_done(
    agent, reviewer, background, monkeypatch, limit
):
    def propose():
        return [agent.propose(arguments={"order": f"ZX-{number}"})["id"] for number in range(4)]

    old = propose()
    background()
    SearchProgress.current()  # As after an upgrade: these are in the chain already.
    new = propose()
    for name, value in (limit | {"CATCH_UP_SECONDS": 0}).items():
        monkeypatch.setattr(index, name, value)
    assert reviewer.request("GET", "reviews?q=zx").headers["Secondkey-Search"] == "incomplete"
    assert "still being built" in reviewer.browser.get(f"{HISTORY}?q=zx").text

    monkeypatch.setattr(index, "_hinted_at", 0)
    background()

    assert SearchText.objects.count() == 8
    assert found(reviewer, "zx") == [*old, *new][::-1]
    assert "Secondkey-Search" not in reviewer.request("GET", "reviews?q=zx").headers
