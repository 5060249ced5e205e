import pytest


@pytest.fixture
def approved(agent, reviewer):
    return reviewer.approve(agent.propose(idempotency_key="k")).expect(200)


def test_an_approval_is_claimed_once_and_the_holder_can_ask_again(agent, approved):
    assert agent.claim(approved, "mine")["execution"]["claimed_by_you"] is True
    assert agent.claim(approved, "mine")["execution"]["claimed_by_you"] is True
    assert agent.claim(approved, "theirs").expect(409)["code"] == "already_claimed"
    assert agent.events(approved).count("review.claimed") == 1


def test_the_claim_id_is_never_shown(agent, approved):
    reply = agent.claim(approved, "very-secret-id")

    assert "very-secret-id" not in reply.text + str(agent.read(f"reviews/{approved['id']}/events"))
    assert "claimed_by_you" not in agent.get(approved)["execution"]


def test_after_the_outcome_not_even_the_holder_may_run_it(agent, approved):
    agent.claim(approved, "mine")
    reported = agent.report(approved, "mine", result={"receipt": 7}).expect(200)

    assert (reported["execution"]["state"], reported["execution"]["result"]) == ("succeeded", {"receipt": 7})
    assert agent.claim(approved, "mine").status_code == 409
    again = agent.post(
        "reviews", tool="refund", arguments=approved["arguments"], idempotency_key="k", claim_id="mine"
    )
    assert again["execution"]["claimed_by_you"] is False


def test_an_outcome_can_be_repeated_but_not_changed_or_forged(agent, approved):
    assert agent.report(approved, "mine").status_code == 409
    agent.claim(approved, "mine")
    assert agent.report(approved, "theirs").expect(409)["code"] == "not_your_claim"
    assert agent.report(approved, "mine", "failed").status_code == 200
    assert agent.report(approved, "mine", "failed").status_code == 200
    assert agent.report(approved, "mine", "succeeded").expect(409)["code"] == "already_reported"


def test_a_result_that_json_or_the_database_would_refuse_is_kept(agent, reviewer, approved):
    agent.claim(approved, "c")
    result = rb'{"text": "a\u0000b\ud800", "n": NaN, "n": 2, "deep": %s}' % (b"[" * 100 + b"]" * 100)

    agent.post(
        f"reviews/{approved['id']}/outcome",
        b'{"claim_id": "c", "status": "succeeded", "result": %s}' % result,
    )

    execution = agent.get(approved)["execution"]
    assert execution["state"] == "succeeded"
    assert list(execution["result"].values())[:3] == ["a\0b\ud800", "NaN", 2]
    assert r"a\u0000b\ud800" in reviewer.browser.get(approved["url"]).text


def test_cancelling_voids_an_approval_until_it_is_claimed(agent, reviewer, approved):
    cancelled = reviewer.act(approved, "cancel", reason="My mistake.").expect(200)

    assert (cancelled["state"], cancelled["execution"]["state"]) == ("cancelled", "void")
    assert agent.claim(approved).status_code == 409
    assert reviewer.approve(approved).status_code == 409


def test_an_approval_left_unclaimed_goes_void_even_if_no_sweep_has_run(agent, approved, clock):
    clock.advance(days=3, seconds=5)

    assert agent.claim(approved).expect(409)["code"] == "approval_void"
    assert agent.get(approved)["feedback"]["code"] == "void"


def test_a_claim_that_never_reports_becomes_unknown_and_a_person_settles_it(
    agent, reviewer, approved, clock, background, mailoutbox
):
    agent.claim(approved, "c")
    clock.advance(minutes=16)
    background()

    assert [review["id"] for review in agent.read("reviews?execution=unknown")["results"]] == [approved["id"]]
    assert sorted(mail.to[0] for mail in mailoutbox) == ["olive@example.com", "rita@example.com"]
    assert "Did these run?" in reviewer.browser.get("/admin/").text
    assert agent.claim(approved, "c").status_code == 409

    reviewer.browser.post(approved["url"], {"settle": "succeeded", "reason": "It is on the statement."})

    execution = agent.get(approved)["execution"]
    assert (execution["state"], execution["settled_by"]) == ("succeeded", "rita")
    assert agent.report(approved, "c", "failed").status_code == 409


def test_a_late_report_replaces_unknown(agent, approved, clock):
    agent.claim(approved, "c")
    clock.advance(hours=1)

    assert agent.report(approved, "c")["execution"]["state"] == "succeeded"
    assert agent.events(approved)[-2:] == ["review.unknown", "review.succeeded"]


def test_a_report_that_contradicts_a_persons_finding_is_recorded_and_they_are_told(
    agent, reviewer, approved, clock, background, mailoutbox
):
    agent.claim(approved, "c")
    clock.advance(hours=1)
    reviewer.act(approved, "settle", status="failed").expect(200)

    assert agent.report(approved, "c").status_code == agent.report(approved, "c").status_code == 409
    background()

    assert agent.events(approved)[-2:] == ["review.failed", "review.disputed"]
    assert sorted(mail.to[0] for mail in mailoutbox) == ["olive@example.com", "rita@example.com"]
