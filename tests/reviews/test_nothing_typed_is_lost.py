import re

import pytest
from django.test import Client

from tests.policy.building import ask, refund
from tests.support import cast
from tests.support.pages import field_errors, hidden_fields, words

BULK = "/admin/reviews/review/bulk/"
TYPED = {"reason": "One lamp only.", "internal_note": "Third time this month."}
VOUCHER = {"type": "object", "required": ["voucher"]}
VOUCHER["properties"] = {"note": {"type": "string"}, "voucher": {"type": "integer", "maximum": 50}}


def press(person, review, **form):
    form = {"payload_hash": review["payload_hash"], "version": review["version"]} | form
    return person.browser.post(review["url"], form, follow=True)


def box(page, name):
    return re.search(rf'<textarea[^>]* name="{name}"[^>]*>([^<]*)', page.text)[1]


def edit(amount):
    return {"edit": "fields", "value-0": "A-1", "value-1": amount}


def item(review):
    return f"{review['id']}:{review['payload_hash']}"


@pytest.mark.parametrize(
    "button",
    [{"send": "", "message": "Why?"}, {"send": ""}, {"show": "again"}, {"reveal": ""}, {"refresh": ""}]
    + [{"pass": "", "pass_to": name} for name in ("colin", "nobody", "")],
)
def test_every_button_keeps_the_reason_the_note_and_the_edit(agent, reviewer, colleague, button):
    page = press(reviewer, agent.propose(), **TYPED, **edit("77"), **button)

    assert {name: box(page, name) for name in TYPED} == TYPED
    assert page.context["editor"]["value-1"].value() == "77"


def test_a_fault_in_an_answer_is_at_its_field(agent, reviewer):
    question = agent.propose("ask", {}, kind="question", instructions="How much?", response_schema=VOUCHER)

    page = press(reviewer, question, decision="approve", **{"answer-0": "Sorry", "answer-1": "80"})

    assert list(page.context["answer_form"].errors) == ["answer-1"]
    assert "50" in field_errors(page)[0]
    assert "answer.voucher" not in page.text
    assert "Nothing was decided" in page.text


@pytest.mark.parametrize(
    ("form", "field"), [(edit("900"), "value-1"), ({"edit": "json", "json": '{"amount": 900}'}, "json")]
)
def test_a_fault_in_an_edit_is_at_its_field(rules, agent, reviewer, form, field):
    rules(tools=[{"name": "refund", "schema": {"properties": {"amount": {"maximum": 500}}}}])

    page = press(reviewer, agent.propose(), decision="approve", **form)

    assert list(page.context["editor"].errors) == [field]
    assert "arguments.amount" not in page.text


@pytest.mark.parametrize(
    ("name", "button"),
    [
        ("reason", {"decision": "reject"}),
        ("internal_note", {"decision": "approve"}),
        ("message", {"send": ""}),
        ("pass_reason", {"pass": "", "pass_to": "colin"}),
    ],
)
def test_a_text_that_is_too_long_is_marked_and_kept(agent, reviewer, colleague, settings, name, button):
    settings.SECONDKEY_MAX_REASON_CHARS = 10

    page = press(reviewer, agent.propose(), **button, **{name: "Far too many words"})

    assert list(page.context["errors"]) == [name]
    assert field_errors(page)[0].startswith("Longer than the limit")
    assert "Far too many words" in page.text


def test_an_undo_hands_back_the_reason_and_the_note(rules, agent, reviewer):
    rules(ask(undo="30s"))
    press(reviewer, review := refund(agent, 5), decision="approve", **TYPED)

    page = press(reviewer, review, undo="")

    assert {name: box(page, name) for name in TYPED} == TYPED


def test_a_second_tab_is_told_that_its_reason_is_not_saved(agent, reviewer):
    press(reviewer, review := agent.propose(), decision="approve", reason="Fine.")

    assert "not saved" not in words(press(reviewer, review, decision="approve", reason="Fine."))
    said = words(press(reviewer, review, decision="approve", **TYPED))
    assert "You had already voted" in said
    assert all(text in said for text in TYPED.values())


def test_passing_on_what_was_passed_keeps_what_was_typed(agent, reviewer, colleague):
    review, nils = agent.propose(), cast.person("nils")
    reviewer.act(review, "pass", to="nils").expect(200)

    page = press(nils, review, **{"pass": "", "pass_to": "colin"}, **TYPED)

    assert page.status_code == 200
    assert all(text in words(page) for text in ["Passed to colin", *TYPED.values()])


def test_someone_who_has_lost_their_role_gets_back_what_they_typed(agent, reviewer):
    review = agent.propose()
    reviewer.account.groups.clear()

    page = press(reviewer, review, decision="reject", **TYPED)

    assert page.status_code == 404
    assert all(text in words(page) for text in ["no decision of yours was recorded", *TYPED.values()])


@pytest.mark.parametrize("is_bulk", [False, True])
def test_a_decision_after_the_session_ended_is_not_recorded_and_can_be_sent_again(agent, reviewer, is_bulk):
    review = agent.propose()
    url = BULK if is_bulk else review["url"]
    form = {"item": item(review)} if is_bulk else {"payload_hash": review["payload_hash"]}

    page = Client().post(url, form | {"decision": "reject", "reason": "No.", "csrfmiddlewaretoken": "old"})

    assert "Your decision was not recorded" in words(page)
    assert agent.get(review)["state"] == "pending"
    reviewer.browser.post(url, hidden_fields(page))
    assert (agent.get(review)["state"], agent.get(review)["reason"]) == ("rejected", "No.")


def test_the_bulk_page_keeps_its_reason_and_its_ticks(agent, reviewer, settings):
    settings.SECONDKEY_MAX_REASON_CHARS = 10
    ticked, other = refund(agent, 1), refund(agent, 2)
    form = {"decision": "reject", "reason": "Far too many words", "id": [ticked["id"], other["id"]]}

    page = reviewer.browser.post(BULK, form | {"item": item(ticked)})

    assert box(page, "reason") == form["reason"]
    assert field_errors(page)[0].startswith("Longer than the limit")
    assert re.findall(r'value="([^"]+)" checked', page.text) == [item(ticked)]
    assert item(other) in page.text
    assert box(reviewer.browser.post(BULK, form), "reason") == form["reason"]


def test_the_bulk_page_shows_its_reason_when_someone_else_decided_first(agent, reviewer, colleague):
    colleague.approve(review := refund(agent, 1))

    page = reviewer.browser.post(BULK, {"decision": "reject", "reason": "A duplicate.", "item": item(review)})

    assert all(text in words(page) for text in ["already approved by colin", "A duplicate."])
