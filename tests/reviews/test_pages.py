import pytest
from django.contrib import admin
from django.urls import reverse

from audit.models import AppendOnly, Event
from tests.support import cast


def submit(person, review, **form):
    return person.browser.post(
        review["url"], {"payload_hash": review["payload_hash"], "decision": "approve"} | form
    )


def test_the_inbox_holds_what_waits_for_me_soonest_first(agent, reviewer):
    agent.propose("later")
    agent.propose("sooner", timeout_seconds=60)
    agent.propose("my_own", on_behalf_of="rita")
    reviewer.approve(agent.propose("done"))

    waiting = reviewer.browser.get("/admin/").context["waiting"]

    assert [review.tool for review in waiting] == ["sooner", "later"]
    assert not cast.person("fin", "finance").browser.get("/admin/").context["waiting"]


def test_a_role_opens_the_inbox_and_nothing_else(reviewer, administrator):
    for model in admin.site._registry:
        url = reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")
        assert administrator.browser.get(url).status_code == 200
        assert reviewer.browser.get(url).status_code == (200 if url == "/admin/reviews/review/" else 403), url
        assert reviewer.browser.get(url + "add/").status_code in (403, 404), url


def test_the_history_shows_only_what_i_may_see(agent, reviewer):
    reviewer.approve(agent.propose("secret_tool"))

    assert "secret_tool" in reviewer.browser.get("/admin/reviews/review/?q=secret").text
    assert "secret_tool" not in cast.person("fin", "finance").browser.get("/admin/reviews/review/").text


def test_a_person_with_no_role_gets_their_requests_instead_of_the_admin(agent):
    sam = cast.person("sam")
    review = agent.propose("for_sam", on_behalf_of="sam")
    browser = sam.browser

    landing = browser.get("/admin/", follow=True)

    assert landing.request["PATH_INFO"] == "/account/requests/"
    assert "for_sam" in landing.text
    browser.post(review["url"], {"cancel": ""})
    assert agent.get(review)["state"] == "cancelled"
    browser.post("/admin/logout/")
    assert browser.get("/account/requests/").status_code == 302


def test_the_page_shows_everything_that_the_agent_sent(agent, reviewer):
    body = "Dear customer," + "\n" * 300 + "x" * 20_000 + " and wire it all"
    review = agent.propose(
        "email", {"body": body}, instructions="Check it", reasoning="I think", context={"k": "v9"}
    )

    html = reviewer.browser.get(review["url"]).text

    for text in [
        "x" * 20_000 + " and wire it all",
        "299 blank lines",
        "Check it",
        "I think",
        "v9",
        "23 hours",
    ]:
        assert text in html


def test_markup_stays_text_and_hidden_characters_are_exposed(agent, reviewer):
    nasty = "<img src=x onerror=alert(1)>\u202e\u200b\U000e0041"
    review = agent.propose(
        nasty, {nasty: nasty, "arabic": "مرحبا"}, reasoning=nasty, on_behalf_of=nasty, run_id=nasty
    )

    for url in [review["url"], "/admin/", "/admin/reviews/review/"]:
        html = reviewer.browser.get(url).text
        assert not any(raw in html for raw in ["<img src=x", "\u202e", "\u200b", "\U000e0041"]), url
        assert "U+202E" in html
    assert "مرحبا" in reviewer.browser.get(review["url"]).text


def test_opening_a_link_decides_nothing(agent, reviewer):
    review = agent.propose()

    reviewer.browser.get(review["url"], {"decision": "approve", "payload_hash": review["payload_hash"]})

    assert agent.get(review) == review


def test_a_post_from_another_site_decides_nothing(agent, reviewer):
    review, browser = agent.propose(), reviewer.browser
    browser.handler.enforce_csrf_checks = True

    reply = browser.post(review["url"], {"decision": "approve", "payload_hash": review["payload_hash"]})

    assert reply.status_code == 403
    assert agent.get(review) == review


def test_the_form_changes_only_what_was_changed(agent, reviewer):
    arguments = b'{"id":1234567890123456789,"n":500,"s":"a\\nb","l":[true,null,1.50],"z":"007"}'
    review = agent.post("reviews", b'{"tool":"t","arguments":%s}' % arguments).expect(201)
    typed = ["1234567890123456789", "50", "a\r\nb", "true", "", "1.50", "007"]

    submit(reviewer, review, edit="fields", **{f"value-{index}": text for index, text in enumerate(typed)})

    claimed = agent.claim(review)
    assert '{"id":1234567890123456789,"n":50,"s":"a\\nb","l":[true,null,1.50],"z":"007"}' in claimed.text
    assert claimed["feedback"]["changes"] == [{"path": "n", "from": 500, "to": 50}]


@pytest.mark.parametrize(
    ("form", "complaint"),
    [
        ({"edit": "fields", "value-0": "A-1", "value-1": "1,200"}, "no commas"),
        ({"edit": "fields", "value-1": "1200"}, "incomplete"),
        ({"edit": "json", "json": '{"amount": 1,200}'}, "line 1"),
        ({"edit": "json", "json": "[1200]"}, "must be an object"),
    ],
)
def test_a_bad_edit_decides_nothing_and_keeps_what_was_typed(agent, reviewer, form, complaint):
    review = agent.propose()

    reply = submit(reviewer, review, reason="My reason", **form)

    assert reply.status_code == 400
    assert all(text in reply.text for text in [complaint, "200", "My reason"])
    assert agent.get(review) == review


def test_a_late_click_says_what_happened(agent, reviewer, colleague):
    review = agent.propose()
    colleague.reject(review)

    reply = submit(reviewer, review)

    assert reply.status_code == 409
    assert "already rejected by colin" in reply.text


def test_only_reviewers_read_an_internal_note(agent, reviewer, colleague):
    sam = cast.person("sam")
    review = agent.propose(on_behalf_of="sam")

    submit(reviewer, review, decision="reject", internal_note="Third time this week")

    assert "Third time" in colleague.browser.get(review["url"]).text
    assert "Third time" not in sam.browser.get(review["url"]).text


def test_nothing_can_rewrite_an_event(agent, administrator):
    agent.propose()
    event = Event.objects.last()
    url = f"/admin/audit/event/{event.pk}/"

    assert administrator.browser.get(url + "change/").status_code == 200
    assert administrator.browser.post(url + "change/", {"type": "x"}).status_code == 403
    assert administrator.browser.post(url + "delete/", {"post": "yes"}).status_code == 403
    for rewrite in [
        event.save,
        event.delete,
        Event.objects.all().delete,
        lambda: Event.objects.update(type="x"),
    ]:
        with pytest.raises(AppendOnly):
            rewrite()


@pytest.mark.parametrize("query", ["checkpoint__contains=hunter", "summary__regex=(", "state__exact=%00"])
def test_the_history_takes_only_the_filters_that_it_offers(agent, reviewer, query):
    agent.propose(checkpoint="hunter2")

    assert reviewer.browser.get(f"/admin/reviews/review/?{query}").status_code == 400
    assert "refund" in reviewer.browser.get("/admin/reviews/review/?state__exact=pending").text


def test_an_edit_that_another_edit_overtook_is_shown_and_approves_nothing(rules, agent, reviewer, colleague):
    rules({"name": "two", "effect": "review", "approvers": {"reviewers": 2}})
    review = agent.propose("refund", {"amount": 500})
    colleague.approve(review, arguments={"note": "Less", "amount": 400}).expect(200)
    form = {"payload_hash": review["payload_hash"], "version": 1, "edit": "fields", "value-0": "55"}

    page = reviewer.browser.post(review["url"], form | {"decision": "approve"})

    assert (page.status_code, page.context["left_over"]) == (409, [("amount", "55")])
    assert [vote["by"] for vote in agent.get(review)["votes"]] == ["colin"]
