"""Text never acts as a shortcut on a review's page, and no button loses it."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.steps import follow, press, sign_in

pytestmark = pytest.mark.browser

CARD = "4000-made-up"
# Stops the timer that makes the keys ready, so that the page stays in its first 250 ms.
NOT_READY = """
    const later = setTimeout;
    window.setTimeout = (work, ms) => (ms === 250 ? (window.becomeReady = work) : later(work, ms));
"""


@pytest.fixture
def site(new_site):
    return new_site().populate(tools=[{"name": "charge", "secret_fields": ["pan"]}]).start()


def wait_for_shortcuts(page):
    page.wait_for_timeout(700)  # Twice as long as a key is held back.


def test_text_typed_outside_a_box_goes_into_the_reason_and_decides_nothing(shared_site, page):
    agent = shared_site["support-bot"]
    review = agent.propose("typed_over", {"n": 1})
    sign_in(page, review["url"], "rita")
    page.wait_for_selector("html[data-keys-ready]")

    for text in ["Not a", "are you sure", "a refund", "refuse", "100 is a lot", "it is a", "every a"]:
        page.keyboard.type(text, delay=20)
        wait_for_shortcuts(page)
        expect(page.locator("#reason")).to_have_value(text)
        page.locator("#reason").clear()
        page.keyboard.press("Escape")

    assert agent.get(review)["state"] == "pending"


@pytest.mark.parametrize(
    ("early", "late", "reason"), [("c", "Not a", "Not a"), ("c", "a", "a"), ("a", "", "")]
)
def test_keys_in_a_pages_first_moment_decide_nothing(shared_site, page, early, late, reason):
    agent = shared_site["support-bot"]
    review = agent.propose("typed_early", {"n": 1})
    page.add_init_script(NOT_READY)
    sign_in(page, review["url"], "rita")

    page.keyboard.type(early)
    page.evaluate("becomeReady()")
    page.keyboard.type(late)
    wait_for_shortcuts(page)

    assert agent.get(review)["state"] == "pending"
    expect(page.locator("#reason")).to_have_value(reason)


def test_an_edit_and_its_reason_survive_every_button(site, page, tmp_path):
    agent = site["support-bot"]
    review = agent.propose("charge", {"amount": 500, "pan": CARD, "express": True})
    sign_in(page, review["url"], "rita")
    page.locator("#reason").fill("One lamp.")
    follow(page, "Edit")
    page.get_by_label("amount").fill("5,0")
    press(page, "Approve with changes")
    expect(page.get_by_label("amount")).to_have_value("5,0")
    page.get_by_label("amount").fill("50")
    page.get_by_text("Write a message").click()
    page.get_by_label("Message").fill("Which lamp?")

    press(page, "Reveal")
    expect(page.get_by_text(CARD)).to_be_visible()
    expect(page.locator("[data-edits] li")).to_have_text(["amount500→50"])
    page.screenshot(path=tmp_path / "revealed.png", full_page=True)
    press(page, "Approve with changes")
    expect(page.get_by_text("your message is not sent yet")).to_be_visible()
    press(page, "Send")
    follow(page, "Edit as JSON")
    assert '"amount": 50,' in page.get_by_label("Arguments, as JSON").input_value()
    press(page, "Approve with changes")

    decided = agent.get(review)
    assert (decided["arguments"], decided["reason"]) == (review["arguments"] | {"amount": 50}, "One lamp.")
    assert [message["text"] for message in decided["messages"]] == ["Which lamp?"]


def test_discarding_an_edit_and_passing_on_keep_the_reason_and_a_reload_asks_first(site, page):
    review = site["support-bot"].propose("refund", {"amount": 500})
    sign_in(page, review["url"] + "?edit=fields", "rita")
    page.get_by_label("amount").fill("50")
    page.locator("#reason").fill("Ask Colin.")

    with page.expect_event("dialog") as asked:
        page.evaluate("setTimeout(() => location.reload())")
    asked.value.dismiss()
    follow(page, "Discard")
    expect(page.get_by_role("button", name="Approve", exact=True)).to_be_visible()
    page.get_by_text("Pass it to someone else").click()
    page.get_by_label("To whom").select_option("colin")
    page.get_by_label("Why").fill("He knows lamps.")
    with page.expect_navigation():
        page.keyboard.press("Enter")

    expect(page.get_by_text("Passed to colin.").first).to_be_visible()
    assert "Ask Colin." in page.content()
    assert site["support-bot"].get(review)["votes"] == []


def test_what_was_typed_is_shown_when_someone_else_decides_first(site, page, tmp_path):
    review = site["support-bot"].propose("refund", {"amount": 500})
    sign_in(page, review["url"] + "?edit=fields", "rita")
    page.get_by_label("amount").fill("55")
    page.locator("#reason").fill("One lamp.")
    site["colin"].approve(review, arguments={"note": "Less", "amount": 400}).expect(200)

    follow(page, "Show it as it is now")

    expect(page.locator("section", has_text="What you typed")).to_contain_text("amount55 ReasonOne lamp.")
    page.screenshot(path=tmp_path / "left_over.png", full_page=True)


def test_a_message_keeps_a_half_written_answer(shared_site, page):
    agent = shared_site["support-bot"]
    schema = {"type": "object", "required": ["size", "count"]}
    schema["properties"] = {"size": {"type": "string"}, "count": {"type": "integer"}}
    question = agent.propose("question", kind="question", instructions="Which box?", response_schema=schema)
    sign_in(page, question["url"], "rita")
    page.get_by_label("size").fill("large")
    page.get_by_text("Write a message").click()
    page.get_by_label("Message").fill("How many lamps?")

    press(page, re.compile("^Send$"))

    expect(page.get_by_label("size")).to_have_value("large")
    expect(page.locator(".sk-error")).to_have_count(0)
