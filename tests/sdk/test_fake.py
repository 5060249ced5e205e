"""One set of tests, run against `secondkey.testing` and against a real server."""

import asyncio
import queue
import secrets
import threading

import pytest

from secondkey import (
    AlreadyClaimed,
    APIError,
    Cancelled,
    Client,
    Expired,
    Gate,
    Rejected,
    Review,
    StillPending,
)
from secondkey.testing import FakeSecondkey, Unscripted
from tests.support.desk import Desk
from tests.support.site import Site

POLICY = {
    "rules": [
        {"name": "rule", "tools": ["look_up"], "effect": "allow"},
        {"name": "never", "tools": ["wipe"], "effect": "deny"},
    ]
}


class RealPeople:
    """The fake's script, played by a reviewer on a thread."""

    def __init__(self, site):
        self.desk, self.moves = Desk(site), queue.Queue()
        threading.Thread(target=self._play, daemon=True).start()

    def _play(self):
        while True:
            self.moves.get()(self.desk.next())

    def approve(self, tool, **said):
        self.moves.put(lambda review: self.desk.rita.approve(review, **said))

    def edit(self, tool, **changes):
        self.moves.put(lambda review: self.desk.approve(review, **changes))

    def reject(self, tool, **said):
        self.moves.put(lambda review: self.desk.rita.reject(review, **said))

    def answer(self, answer):
        self.moves.put(lambda review: self.desk.answer(answer, review))

    def expire(self, tool):
        """The call's own timeout does it."""

    hold = allow = deny = expire


@pytest.fixture(scope="module")
def real_site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("fake") / "site", "sqlite")
    yield site.populate(policy=POLICY).start()
    site.close()


@pytest.fixture(params=["fake", "real"])
def people(request, monkeypatch):
    if request.param == "fake":
        with FakeSecondkey() as fake:
            yield fake
    else:
        site = request.getfixturevalue("real_site")
        monkeypatch.setenv("SECONDKEY_URL", site.url)
        monkeypatch.setenv("SECONDKEY_KEY", site.keys["support-bot"])
        yield (people := RealPeople(site))
        people.desk.cancel_all()


@pytest.fixture
def client(people):
    with Client(wait=30) as client:
        yield client


@pytest.fixture
def call():
    return {"order": secrets.token_hex(), "items": [{"amount": 120}]}


def refused(act, *args, **kwargs):
    with pytest.raises(APIError) as caught:
        act(*args, **kwargs)
    return caught.value.status, caught.value.code


def test_an_approval_is_claimed_once_and_reported(people, client, call):
    people.approve("refund", reason="Fine.")
    proposed = client.propose("refund", call, checkpoint={"turn": 2})
    review = client.wait(proposed)

    assert (proposed.state, review.state, review.checkpoint) == ("pending", "approved", {"turn": 2})
    assert review.feedback.message == "A person approved the call to refund. Reason: Fine."
    assert client.claim(review, "mine").execution.claimed_by_you
    assert client.claim(review, "mine").execution.state == "claimed"
    with pytest.raises(AlreadyClaimed):
        client.claim(review, "other")
    assert refused(client.cancel, review) == (409, "already_claimed")
    assert refused(client.report, review, "other", "failed") == (409, "not_your_claim")
    assert client.report(review, "mine", "unknown").execution.state == "unknown"
    assert client.report(review, "mine", "succeeded", {"id": 7}).execution.result == {"id": 7}
    assert refused(client.report, review, "mine", "failed") == (409, "already_reported")
    with pytest.raises(AlreadyClaimed):
        client.claim(review, "mine")


def test_an_edit_is_what_runs_also_in_async_code(people, call):
    people.edit("refund", items=[{"amount": 60}])
    gate = Gate(wait=30)

    @gate.requires_approval
    async def refund(order, items):
        return items, gate.last_review.feedback

    items, feedback = asyncio.run(refund(**call))

    assert (items, feedback.code) == ([{"amount": 60}], "edited")
    assert feedback.changes == [{"path": "items[0].amount", "from": 120, "to": 60}]


def test_a_rejection_is_remembered_unless_it_allows_a_retry(people, client, call):
    people.reject("refund", reason="Ask nicely.", allow_retry=True)
    assert client.wait(client.propose("refund", call)).feedback.retryable
    people.reject("refund", reason="No.")
    with pytest.raises(Rejected, match="Do not repeat it unchanged"):
        client.execute(client.wait(client.propose("refund", call)), print)

    again = client.propose("refund", dict(reversed(call.items())))

    assert (again.state, again.reason, again.data["decided_by_kind"], again.execution.state) == (
        "rejected",
        "No.",
        "memory",
        "void",
    )


def test_an_expiry(people, client, call):
    people.expire("refund")
    review = client.wait(client.propose("refund", call, timeout_seconds=1))

    with pytest.raises(Expired, match="You may ask again"):
        client.claim(review, "mine")
    assert refused(client.cancel, review) == (409, "already_expired")


def test_a_pending_review_is_found_again_by_its_key_and_can_be_cancelled(people, client, call):
    people.hold("refund")
    key = call["order"]
    review = client.propose("refund", call, idempotency_key=key, run_id=key)

    assert client.wait(review, 0.1).state == "pending"
    assert client.propose("refund", call, idempotency_key=key).id == review.id
    assert refused(client.propose, "refund", {}, idempotency_key=key) == (409, "idempotency_key_reused")
    assert [each.id for each in client.reviews(run_id=key, state="pending")] == [review.id]
    assert [each["text"] for each in client.message(review, "Hurry.").messages] == ["Hurry."]
    with pytest.raises(StillPending):
        client.claim(review, "mine")
    assert client.cancel(review).state == client.cancel(review).state == "cancelled"
    with pytest.raises(Cancelled):
        client.claim(review, "mine")
    assert refused(client.get, "00000000-0000-0000-0000-000000000000") == (404, "not_found")


def test_rules_settle_a_call_at_once(people, client, call):
    people.allow("look_up"), people.deny("wipe")

    allowed, denied = client.propose("look_up", call), client.propose("wipe", call)

    assert (allowed.state, allowed.feedback.message) == (
        "approved",
        "The call to look_up was approved automatically.",
    )
    assert (denied.state, denied.feedback.code) == ("rejected", "denied")


def test_a_question(people, client):
    people.answer({"size": "L"})
    assert client.ask("Size?", {"properties": {"size": {"type": "string"}}}) == {"size": "L"}

    people.reject("question")
    with pytest.raises(Rejected, match="declined"):
        client.ask("Why?")


@pytest.mark.parametrize(
    ("reason", "words"),
    [
        ("not_claimed", "was not used in time"),
        ("policy_changed", "the policy has changed"),
        ("tool_changed", "the tool has changed"),
        ("facts_changed", "the facts that it was based on have changed"),
    ],
)
def test_a_void_approval_cannot_be_claimed_and_says_why(call, reason, words):
    with FakeSecondkey() as fake:
        fake.approve()
        review = Client().wait(Client().propose("refund", call))
        fake.void("refund", reason=reason)

        with pytest.raises(Expired, match=words) as caught:
            Client().claim(review, "mine")

    assert (review.void_reason, caught.value.review.void_reason) == (None, reason)
    assert (caught.value.feedback.code, caught.value.feedback.retryable) == ("void", True)


def test_a_void_approval_from_a_server_that_gives_no_reason_was_not_claimed(call):
    with FakeSecondkey() as fake:
        fake.void(reason="tool_changed")
        data = Client().wait(Client().propose("refund", call)).data
    del data["execution"]["void_reason"]

    assert Review.from_json(data).void_reason == "not_claimed"


def test_the_fake_fails_a_test_whose_script_does_not_fit():
    with pytest.raises(Unscripted, match="scripted for refund, but nothing asked"), FakeSecondkey() as fake:  # noqa: PT012
        fake.approve("refund")
        with pytest.raises(Unscripted, match="Nothing is scripted for wipe"):
            Client().propose("wipe", {})
