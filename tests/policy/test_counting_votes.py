"""Which votes count, and what the record says of them."""

import pytest

from accounts import people
from audit.actors import SYSTEM
from tests.policy.building import ask, refund
from tests.support import cast

ESCALATING = ask(approvers={"finance": 2}, timeout=60, on_timeout="escalate", escalate_to={"directors": 1})


@pytest.fixture
def away(clock):
    def go(holder, deputy):
        people.set_away(holder.account, clock.now(hours=1), deputy.account, actor=SYSTEM)

    return go


def voided(review):
    return {vote["by"]: vote["void"] for vote in review["votes"]}


@pytest.mark.parametrize("who_acts", ["nobody", "the editor", "another director"])
def test_silence_never_completes_an_edit(rules, agent, clock, background, who_acts):
    dora, dan = cast.person("dora", "finance", "directors"), cast.person("dan", "directors")
    rules(ESCALATING)
    review = dora.approve(refund(agent, 2000), arguments={"amount": 999_999}).expect(200)

    clock.advance(seconds=61)
    background()
    people.save(cast.person("newcomer").account, actor=SYSTEM, groups=dora.account.groups.all())
    background()

    assert (agent.get(review)["state"], voided(agent.get(review))) == ("pending", {"dora": True})
    assert "dora no longer counts" in dora.browser.get(review["url"]).text
    if who_acts == "nobody":
        clock.advance(seconds=61)
        assert agent.get(review)["state"] == "expired"
    else:
        voter = dora if who_acts == "the editor" else dan
        assert review["summary"] in voter.browser.get("/admin/").text
        assert voter.approve(review)["approved_by"] == [voter.account.username]


def test_a_deputys_vote_still_counts_when_the_holder_returns(
    rules, agent, reviewer, colleague, away, clock, background
):
    deputy = cast.person("dee")
    rules(ask(approvers={"reviewers": 2}))
    away(reviewer, deputy)
    review = deputy.approve(refund(agent, 5)).expect(200)
    clock.advance(hours=2)
    background()

    review = colleague.approve(review).expect(200)

    assert (review["state"], review["approved_by"]) == ("approved", ["dee", "colin"])
    page = colleague.browser.get(review["url"]).text
    assert "in place of rita" in page
    assert "together with dee" in page


def test_a_holder_and_their_deputies_fill_one_seat_between_them(rules, agent, reviewer, colleague, away):
    first, second = cast.person("dee"), cast.person("don")
    rules(ask(approvers={"reviewers": 2}))
    away(reviewer, first)
    review = first.approve(refund(agent, 5)).expect(200)
    away(reviewer, second)

    assert second.approve(review).status_code == 403
    review = reviewer.approve(review).expect(200)
    assert (review["state"], voided(review)) == ("pending", {"dee": True, "rita": False})
    assert colleague.approve(review)["approved_by"] == ["rita", "colin"]


def test_the_record_shows_a_vote_that_stopped_counting(rules, agent, reviewer, colleague):
    third = cast.person("tess", "reviewers")
    rules(ask(approvers={"reviewers": 2}))
    review = reviewer.approve(refund(agent, 5)).expect(200)
    reviewer.account.groups.clear()

    assert voided(colleague.approve(review).json()) == {"rita": True, "colin": False}
    assert "That vote no longer counts" in colleague.browser.get(review["url"]).text
    third.approve(review).expect(200)
    reviewer.account.groups.set(colleague.account.groups.all())

    assert voided(agent.get(review)) == {"rita": True, "colin": False, "tess": False}
    assert agent.read(f"reviews/{review['id']}/events")["results"][-1]["data"]["approved_by"] == [
        "colin",
        "tess",
    ]


@pytest.mark.parametrize("amount", [500, 50])
def test_a_new_call_is_shown_beside_an_edited_one_that_ran(agent, reviewer, amount):
    first = reviewer.approve(refund(agent, 500), arguments={"order_id": "A-1", "amount": 50}).expect(200)
    agent.claim(first, "c"), agent.report(first, "c")

    second = refund(agent, amount)

    assert first["id"] in reviewer.browser.get(second["url"]).text
    assert "has run before" in reviewer.browser.get(f"/admin/reviews/review/bulk/?id={second['id']}").text
