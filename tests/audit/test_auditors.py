import re

import pytest
from django.test import Client

from accounts.models import User
from audit.models import Event
from tests.support import cast
from tests.support.pages import words
from tests.workflows.building import gate


@pytest.fixture
def review(agent, reviewer):
    return agent.propose()


def test_the_configuration_file_makes_an_auditor_and_warns_of_their_roles(apply):
    said = apply({"users": [{"username": "audrey", "auditor": True, "roles": ["reviewers"]}]})

    assert User.objects.get(username="audrey").is_auditor
    assert '"audrey" is an auditor, so their roles give them no vote: reviewers.' in said


def test_nobody_is_both_auditor_and_administrator(apply, administrator):
    with pytest.raises(Exception, match="cannot be an administrator too"):
        apply({"users": [{"username": "ada", "auditor": True}]})


def test_an_auditor_reads_every_review_run_and_event(auditor, review, play):
    run = play(gate("ok"))

    assert auditor.get(review)["arguments"] == review["arguments"]
    assert auditor.events(review) == ["review.created"]
    assert [each["id"] for each in auditor.read("runs")["results"]] == [run.id]
    assert auditor.read(f"runs/{run.id}/events")["results"]
    assert len(auditor.read("reviews")["results"]) == 2


def test_only_administrators_and_auditors_list_every_review(auditor, administrator, reviewer, agent, review):
    for reader in (auditor, administrator):
        assert [each["id"] for each in reader.read("reviews?scope=all")["results"]] == [review["id"]]
    assert administrator.read("reviews")["results"] == []
    for other in (reviewer, agent):
        assert other.request("GET", "reviews?scope=all").expect(403)["code"] == "auditor_only"
    assert auditor.request("GET", "reviews?scope=every").expect(400)["errors"][0]["path"] == "scope"


def test_every_write_in_the_api_is_refused_to_an_auditor_whatever_role_they_hold(agent, reviewer):
    auditor, review = (
        cast.person("audrey", "reviewers", is_auditor=True),
        agent.propose(on_behalf_of="audrey"),
    )
    paths, before = Client().get("/api/schema?format=json").json()["paths"], Event.objects.count()
    writes = [(method, path) for path, methods in paths.items() for method in methods if method != "get"]

    for method, path in writes:
        address = re.sub(r"\{\w+\}", "flow", path.replace("{id}", review["id"]))
        assert auditor.request(method.upper(), address, {}).expect(403)["code"] == "read_only", path

    assert len(writes) > 20
    assert Event.objects.count() == before


def test_an_auditors_pages_offer_no_action_and_each_link_opens(agent, play, reviewer):
    auditor = cast.person("audrey", "reviewers", is_auditor=True)
    play(gate("ok"))
    agent.propose(on_behalf_of="audrey")
    reviewer.approve(agent.propose("email"), internal_note="I rang them.").expect(200)
    browser, waiting, seen = auditor.browser, ["/admin/", "/marketplace/", "/account/keys/"], {}

    while waiting:
        if (address := waiting.pop()) not in seen:
            seen[address] = page = browser.get(address, follow=True)
            assert page.status_code == 200, address
            links = [] if page.streaming else re.findall(r'<a [^>]*href="(/admin/[^"?#]*)"', page.text)
            waiting += [link for link in links if "/audit/event/" not in link or link.endswith("/event/")]

    pages = [page for page in seen.values() if not page.streaming]
    assert len(pages) > 10
    assert any("Internal note: I rang them." in words(page) for page in pages)
    for page in pages:
        assert not re.findall(
            r'<button[^>]* name="(?!show|what)\w+"|sk-primary">(?:Start|Grant|Make)', page.text
        )


def test_a_form_that_an_auditor_sends_anyway_is_refused(auditor, review, play):
    run, browser = play(gate("ok")), auditor.browser
    before = Event.objects.count()

    for address in [
        f"/admin/reviews/review/{review['id']}/",
        f"/admin/workflows/run/{run.id}/",
        "/admin/reviews/stop/",
        "/account/keys/",
        "/account/notices/",
        "/marketplace/submit/",
    ]:
        page = browser.post(address, {"cancel": ""})
        assert page.status_code == 403
        assert "You are an auditor" in words(page)

    assert Event.objects.count() == before
    assert browser.post("/admin/logout/").status_code == 302


def test_an_auditor_cannot_be_given_a_seat(auditor, reviewer, review):
    assert "may not decide" in reviewer.act(review, "pass", to="audrey").expect(400)["detail"]
    assert reviewer.post("me/away", until="2099-01-01T00:00Z", deputy="audrey").status_code == 400
