import pytest

from tests.facts.conftest import within_paid
from tests.policy.building import allow, ask, deny, refund
from tests.support.endpoint import Raw
from tests.support.workers import lease_next
from tools.facts import fetching

STEP = {"id": "pay", "type": "tool", "tool_name": "refund", "input": {"order_id": "A-1", "amount": 50}}


def test_a_changed_fact_voids_the_approval_and_the_next_review_shows_the_change(shop, agent, reviewer):
    shop.open()
    review = refund(agent, 50)
    reviewer.approve(review).expect(200)
    shop.set(refunded=77)

    claim = agent.claim(review)

    void = agent.get(review)
    assert (claim.status_code, claim["code"], claim["void_reason"]) == (409, "approval_void", "facts_changed")
    assert void["execution"]["state"] == "void"
    assert "facts" in void["feedback"]["message"]
    for each, said in [(void, "so the call did not run"), (refund(agent, 50), "An earlier approval")]:
        page = reviewer.browser.get(each["url"])
        [change] = page.context["facts"].voiding or page.context["facts"].since_earlier
        assert change == {"path": "order.refunded", "from": 0, "to": 77}
        assert said in page.content.decode()


def test_the_change_also_shows_on_a_smaller_refund_of_that_order_and_on_no_other(shop, agent, reviewer):
    shop.open()
    review = refund(agent, 50)
    reviewer.approve(review).expect(200)
    shop.set(refunded=77), shop.set("A-2", refunded=5)
    agent.claim(review).expect(409)

    pages = [reviewer.browser.get(refund(agent, 7, order)["url"]) for order in ("A-1", "A-2")]

    changes = [page.context["facts"].since_earlier for page in pages]
    assert changes == [[{"path": "order.refunded", "from": 0, "to": 77}], []]


@pytest.mark.parametrize(
    ("watch", "changes", "status"),
    [
        (["status", "refunded"], {"note": "Ring once"}, 200),
        (["status", "refunded"], {"refunded": 0.0}, 200),
        (["status", "refunded"], {"refunded": False}, 409),
        (["dispute.id"], {"dispute": {"id": None}}, 409),
        (True, {"note": "Ring once"}, 409),
        (False, {"refunded": 50}, 200),
    ],
)
def test_only_what_is_watched_must_be_unchanged(shop, agent, watch, changes, status):
    shop.source["watch"] = watch
    shop.open(within_paid)
    review = refund(agent, 50)
    shop.set(**changes)

    assert agent.claim(review).status_code == status


def test_a_claim_waits_for_a_source_that_is_down(shop, agent):
    shop.open(within_paid)
    review = refund(agent, 50)
    shop.answer(Raw(500, b"Ring twice"))

    refused = agent.claim(review, "c")
    shop.set()
    claimed = agent.claim(review, "c")
    shop.answer(Raw(500))

    assert (refused.status_code, refused["code"], refused.headers["Retry-After"]) == (
        503,
        "facts_unavailable",
        "2",
    )
    assert "Ring" not in refused.text
    assert claimed["execution"]["claimed_by_you"]
    assert agent.claim(review, "c")["execution"]["claimed_by_you"]  # As after a lost reply.


def test_a_fact_that_was_approved_as_missing_is_not_watched(shop, agent, reviewer):
    shop.open()
    shop.answer(Raw(500))
    review = refund(agent, 50)
    reviewer.approve(review).expect(200)

    assert agent.claim(review).status_code == 200
    assert len(shop.asked) == 1


@pytest.fixture(params=["queued", "leased at once"])
def either_worker(request):
    if request.param == "leased at once":
        request.getfixturevalue("local_worker")


@pytest.mark.usefixtures("either_worker")
def test_the_server_s_own_call_waits_for_the_source_and_runs_only_if_nothing_changed(
    shop, agent, reviewer, background, clock
):
    shop.open(runs=shop.endpoint.runs("refund"))
    shop.set("A-2")
    kept, changed = refund(agent, 50), refund(agent, 50, "A-2")
    shop.answer(Raw(500))
    shop.set("A-2", status="returned")

    for review in (kept, changed):
        reviewer.approve(review).expect(200)
    background()
    assert (agent.get(kept)["execution"]["state"], shop.endpoint.bodies("refund")) == ("unclaimed", [])
    shop.set()
    clock.advance(seconds=5)
    background()

    assert agent.get(changed)["execution"]["void_reason"] == "facts_changed"
    assert shop.endpoint.bodies("refund") == [kept["arguments"]]


@pytest.mark.parametrize(("first", "state"), [(Raw(429), "void"), (Raw(500), "unknown")])
def test_a_retry_is_checked_too(shop, agent, background, clock, first, state):
    shop.open(within_paid, runs=shop.endpoint.runs("refund"), idempotent=True)
    shop.endpoint.answers["refund"] = first
    review = refund(agent, 50)
    background()
    shop.set(refunded=50)

    clock.advance(seconds=5)
    background()

    assert (agent.get(review)["execution"]["state"], len(shop.endpoint.calls("refund"))) == (state, 1)


def test_a_retry_does_not_wait_for_its_source_for_ever(shop, agent, background, clock, settings):
    shop.open(within_paid, runs=shop.endpoint.runs("refund"), idempotent=True)
    shop.endpoint.answers["refund"] = Raw(429)
    review = refund(agent, 50)
    background()
    shop.answer(Raw(500))

    clock.advance(seconds=settings.SECONDKEY_CLAIM_WINDOW.total_seconds() + 1)
    background()

    assert agent.get(review)["execution"]["state"] == "failed"


def test_a_worker_that_dies_during_the_check_has_made_no_attempt(shop, agent, background, clock):
    shop.open(within_paid, runs=shop.endpoint.runs("refund"))
    review = refund(agent, 50)

    assert lease_next().lookup
    clock.advance(seconds=31)
    background()

    assert (agent.get(review)["execution"]["state"], len(shop.endpoint.calls("refund"))) == ("succeeded", 1)


@pytest.mark.usefixtures("either_worker")
@pytest.mark.parametrize(
    ("rule", "state", "calls"),
    [
        (within_paid, "completed", 1),
        (ask(when="facts.order.paid > 80"), "waiting", 0),
        (deny(when="facts.order.paid > 80"), "rejected", 0),
        (deny(when="facts.order.paid > 90"), "completed", 1),
    ],
)
def test_a_step_is_judged_by_its_facts(shop, play, rule, state, calls):
    shop.open(rule, runs=shop.endpoint.runs("refund"))

    run = play(STEP)()

    assert (run["state"], len(shop.endpoint.calls("refund")), len(shop.asked)) == (state, calls, 1)
    assert run["steps"]["pay"]["attempts"] == calls


@pytest.mark.parametrize(
    ("policy", "keys"),
    [
        ([allow()], {}),
        ([deny(when="facts.order.paid > 90")], {}),
        ([], {"requires_approval": True, "on_timeout": "approve"}),
    ],
)
def test_a_step_whose_fact_is_missing_waits_for_a_person(shop, play, policy, keys):
    shop.open(*policy, runs=shop.endpoint.runs("refund"))
    shop.answer(Raw(500))

    review = play(STEP | keys).review("pay")

    assert (review["state"], review["on_timeout"], list(review["fact_errors"])) == (
        "pending",
        "expire",
        ["order"],
    )


def test_a_gate_s_timeout_does_not_approve_past_a_deny_rule_whose_fact_the_tool_lacks(shop, play):
    shop.open(deny(when="args.amount > facts.ordr.paid"), allow(), runs=shop.endpoint.runs("refund"))
    gate = {"requires_approval": True, "approver_role": "reviewers", "on_timeout": "approve"}

    review = play(STEP | gate | {"approval_timeout_seconds": 60}).review("pay")

    assert (review["state"], review["on_timeout"]) == ("pending", "expire")


def test_each_item_is_judged_and_watched_by_its_own_facts(shop, play, reviewer):
    shop.open(within_paid, ask(), runs=shop.endpoint.runs("refund"))
    shop.set("A-2", paid=10), shop.set("A-3", paid=20)
    step = STEP | {"for_each": ["A-1", "A-2", "A-3"], "input": {"order_id": "{{item}}", "amount": 50}}
    run = play(step)
    asked = reviewer.pending()
    assert sorted(review["facts"]["order"]["paid"] for review in asked) == [10, 20]
    shop.set("A-3", paid=20, refunded=5)

    for review in asked:
        reviewer.approve(review).expect(200)

    assert run()["state"] == "waiting"
    assert sorted(body["order_id"] for body in shop.endpoint.bodies("refund")) == ["A-1", "A-2"]
    assert [review["facts"]["order"]["refunded"] for review in reviewer.pending()] == [5]


def test_a_step_that_nothing_judges_needs_no_facts(shop, play):
    shop.open(runs=shop.endpoint.runs("refund"))

    assert (play(STEP)()["state"], shop.asked) == ("completed", [])


@pytest.mark.usefixtures("either_worker")
def test_a_step_whose_fact_has_changed_is_reviewed_afresh(shop, play, reviewer, clock):
    shop.open(runs=shop.endpoint.runs("refund"))
    run = play(STEP | {"requires_approval": True})
    first = run.review("pay")
    shop.answer(Raw(500))
    reviewer.approve(first).expect(200)
    assert "could not check" in run()["steps"]["pay"]["error"]
    shop.set(refunded=20)
    clock.advance(seconds=5)

    second = run.review("pay")

    assert reviewer.get(first)["execution"]["void_reason"] == "facts_changed"
    assert (second["facts"]["order"]["refunded"], shop.endpoint.calls("refund")) == (20, [])
    assert reviewer.browser.get(second["url"]).context["facts"].since_earlier[0]["to"] == 20
    reviewer.approve(second, arguments=second["arguments"] | {"amount": 30}).expect(200)
    assert run()["state"] == "completed"
    assert shop.endpoint.bodies("refund") == [{"order_id": "A-1", "amount": 30}]


def test_a_run_that_is_cancelled_while_its_facts_are_fetched_makes_no_call(
    shop, define, agent, background, monkeypatch
):
    shop.open(within_paid, runs=shop.endpoint.runs("refund"))
    define(STEP)
    run = agent.start("flow")
    fetch = fetching._fetch_all

    def cancelling(request):
        agent.on_run(run, "cancel").expect(200)
        return fetch(request)

    monkeypatch.setattr(fetching, "_fetch_all", cancelling)
    background()

    assert (agent.run(run)["state"], shop.endpoint.calls("refund"), len(shop.asked)) == ("cancelled", [], 1)
