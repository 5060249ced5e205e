import pytest

from tests.policy.building import ask, refund
from tests.support import cast
from tests.support.pages import field_errors

SCHEMA = {
    "properties": {
        "amount": {"type": "number", "maximum": 900, "description": "With VAT."},
        "currency": {"enum": ["EUR", "USD"]},
        "notify": {"type": "boolean"},
        "note": {"type": "string"},
    }
}


def submit(person, review, **form):
    return person.browser.post(
        review["url"], {"payload_hash": review["payload_hash"], "decision": "approve"} | form
    )


@pytest.mark.parametrize(
    ("text", "marked"),
    [
        ("p\u0430ypal.com", True),
        ("\u0430\u0440\u0440.com", True),
        ("\u0430\u0440\u0435-bank.com", True),
        ("Привет, Anna", False),
        ("Zoë مرحبا", False),
    ],
)
def test_look_alike_letters_are_exposed_on_the_page_and_in_mail(
    agent, reviewer, background, mailoutbox, text, marked
):
    review = agent.propose("pay", {"to": text})
    background()

    assert "][U+" not in review["summary"]
    assert ("U+04" in reviewer.browser.get(review["url"]).text) == ("U+04" in mailoutbox[0].subject) == marked


def test_an_old_and_a_new_text_show_as_a_diff(agent, reviewer):
    review = agent.propose("edit", {"old_string": "a\nb\nc", "new_string": "a\n<B>\nc"})

    page = reviewer.browser.get(review["url"])

    assert page.context["diffs"][0].lines == [
        ("same", "a"),
        ("removed", "b"),
        ("added", "<B>"),
        ("same", "c"),
    ]
    assert "<B>" not in page.text


def test_the_page_says_what_the_server_knows_and_who_else_must_agree(rules, agent, reviewer, colleague):
    fin = cast.person("fin", "finance")
    rules(
        ask(when="args.amount > 100", approvers={"reviewers": 1, "finance": 1}),
        tools=[{"name": "refund", "identity": ["order_id"]}],
    )
    first = reviewer.approve(refund(agent, 77)).json()
    agent.claim(first, "c")
    agent.report(first, "c")
    second = refund(agent, 500)

    page = reviewer.browser.get(second["url"]).text

    assert all(
        text in page
        for text in ["amount 77", "Succeeded", "1 approved", "colin, fin", "args.amount &gt; 100"]
    )
    for_finance = fin.browser.get(second["url"]).text
    assert "A call that was not routed to you" in for_finance
    assert "amount 77" not in for_finance


def test_the_edit_form_follows_the_tools_schema(rules, agent, reviewer):
    rules(tools=[{"name": "refund", "schema": SCHEMA}])
    review = agent.propose("refund", {"amount": 5, "currency": "EUR"})
    assert "With VAT. Must be at most 900." in reviewer.browser.get(review["url"] + "?edit=fields").text
    typed = {"edit": "fields", "value-0": "901", "value-1": '"USD"', "value-2": "false", "value-3": ""}
    assert field_errors(submit(reviewer, review, **typed)) == ["Must be at most 900. With VAT."]

    submit(reviewer, review, **typed | {"value-0": "6"})

    assert agent.get(review)["arguments"] == {"amount": 6, "currency": "USD", "notify": False}


def test_a_decision_goes_to_the_next_item_within_the_filter_and_urgent_ones_come_first(
    rules, agent, reviewer
):
    rules(ask(when="args.amount == 3", urgent=True))
    first, _, last, urgent = (
        refund(agent, 1),
        agent.propose("other", {"amount": 0}),
        refund(agent, 2),
        refund(agent, 3),
    )
    browser = reviewer.browser

    listed = browser.get("/admin/?tool=refund&q=A-1").context["waiting"]
    moved = browser.post(
        first["url"], {"payload_hash": first["payload_hash"], "decision": "reject"}, follow=True
    )

    assert [str(review.pk) for review in listed] == [urgent["id"], first["id"], last["id"]]
    assert (str(moved.context["review"].pk), moved.context["decided"].state) == (last["id"], "rejected")
    assert str(moved.context["previous"].pk) == urgent["id"]


@pytest.mark.parametrize("character", "\u0131\u2c9f\u212a\u2024\u2065\U000e0080\u200a\ufe0f")
def test_rarer_disguises_are_exposed_too(agent, reviewer, character):
    review = agent.propose("pay", {"to": f"g{character}ogle.com"})

    assert f"U+{ord(character):04X}" in reviewer.browser.get(review["url"]).text


def test_padding_cannot_cut_the_summary_unseen(agent):
    assert agent.propose("shell", {"command": "ls" + " " * 5000 + "; rm -rf /"})["summary"].endswith(
        "ls ; rm -rf /"
    )


def test_cancelled_twins_do_not_hide_the_one_that_ran(agent, reviewer):
    ran = reviewer.approve(agent.propose()).json()
    agent.claim(ran)
    for _ in range(6):
        agent.act(agent.propose(), "cancel")
    again = agent.propose()

    assert ran["id"] in reviewer.browser.get(again["url"]).text
    assert "has run before" in reviewer.browser.get("/admin/reviews/review/bulk/", {"id": again["id"]}).text
