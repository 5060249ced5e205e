import html
import re

import pytest

from tests.marketplace.building import decide, submit
from tests.support.pages import field_errors, words
from tests.workflows.building import gate

TRAIL = "/admin/audit/event/"


@pytest.fixture
def types(auditor):
    browser = auditor.browser
    return lambda **query: [event.type for event in browser.get(TRAIL, query).context["found"].events]


def test_a_review_is_found_by_the_start_of_its_id_or_by_its_address(agent, reviewer, types):
    review, other = agent.propose(), agent.propose()
    reviewer.approve(review).expect(200)

    for text in (review["id"][:8].upper(), review["id"][:13], f" {review['url']}?after={other['id']} "):
        assert types(q=text) == ["review.approved", "review.created"]


def test_people_are_named_and_found_by_name(apply, agent, reviewer, auditor, types):
    apply({"users": [{"username": "rita", "name": "Rita Åberg"}]})
    reviewer.reject(agent.propose(), reason="Ring Östen").expect(200)

    assert "person Rita Åberg (rita)" in words(auditor.browser.get(TRAIL))
    assert types(q="åberg") == ["review.rejected", "person.changed"]
    assert types(actor="RITA") == types(actor="rita åberg") == types(q="östen ring") == ["review.rejected"]


@pytest.mark.slow
def test_each_choice_comes_from_the_trail_and_finds_something(
    agent, auditor, administrator, play, submitter, moderator, background, types
):
    play(gate("ok"))
    decide(moderator, submit(submitter)).expect(200)
    background()
    administrator.post("stops").expect(201)
    assert administrator.post("stops/lift").status_code == 204

    page = auditor.browser.get(TRAIL)

    menus = {column: [value for value, _ in choices] for column, _, choices, _ in page.context["menus"]}
    assert {"run", "stop", "submission"} <= set(menus["subject_type"])
    assert "grant" not in menus["subject_type"]
    assert all(types(**{column: value}) for column, values in menus.items() for value in values)
    assert "stop everything" in words(page)
    for link in set(re.findall(r'href="(\?subject[^"]+|/admin/audit/event/\d+/change/)"', page.text)):
        address = html.unescape(link) if link.startswith("/") else TRAIL + html.unescape(link)
        assert auditor.browser.get(address).status_code == 200


def test_dates_narrow_it(agent, clock, types):
    clock.advance(days=3)
    agent.propose()
    day = clock.now().date()
    clock.advance(days=3)
    agent.propose()

    assert types(since=day, until=day) == ["review.created"]


@pytest.mark.parametrize("query", ["since=soon", "q=%00", "before=-1", "before=" + "9" * 30])
def test_a_filter_that_cannot_be_read_is_explained(auditor, query):
    assert len(field_errors(auditor.browser.get(f"{TRAIL}?{query}"))) == 1


def test_a_search_for_a_word_reads_a_stretch_at_a_time_and_misses_nothing(agent, auditor, monkeypatch):
    monkeypatch.setattr("audit.search.STRETCH", 4)
    monkeypatch.setattr("audit.search.PAGE_SIZE", 2)
    for tool in ["wire"] * 5 + ["mail"] * 6:
        agent.propose(tool)
    page, found = auditor.browser.get(TRAIL, {"q": "wire"}), []
    assert "Nothing matches back to" in words(page)
    assert "Search older events" in words(page)

    while before := page.context["found"].older_than:
        page = auditor.browser.get(TRAIL, {"q": "wire", "before": before})
        found += [event.pk for event in page.context["found"].events]

    assert len(found) == len(set(found)) == 5
