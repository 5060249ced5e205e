import asyncio
import enum
import functools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from datetime import date
from decimal import Decimal
from urllib.error import HTTPError

import pytest
import requests

import secondkey
from tests.support.relay import Relay
from tests.support.waiting import free_port, until


def test_the_function_runs_once_with_the_edit_and_its_outcome_is_reported(scene, refund, ledger):
    call = scene.start(refund, "A-1", amount=500)
    review = scene.review()
    assert review["arguments"] == {"order_id": "A-1", "amount": 500, "currency": "EUR"}
    assert ledger == []

    scene.rita.approve(review, arguments=review["arguments"] | {"amount": 50})

    assert call.result() == {"receipt": 1}
    assert ledger == [("A-1", 50, "EUR")]
    execution = scene.review()["execution"]
    assert (execution["state"], execution["result"]) == ("succeeded", {"receipt": 1})


def test_a_rejection_raises_with_the_reason(scene, refund, ledger):
    call = scene.start(refund, scene.run_id, 500)  # A call of its own, since a no sticks.

    scene.rita.reject(scene.review(), reason="Sale item.")

    with pytest.raises(secondkey.Rejected, match="Sale item"):
        call.result()
    assert ledger == []


def test_an_expiry_raises(scene, refund, ledger):
    with pytest.raises(secondkey.Expired, match="in time"):
        scene.start(refund, "A-1", 500, options={"timeout_seconds": 1}).result()
    assert ledger == []


@pytest.mark.parametrize(("can_return", "state"), [(False, "cancelled"), (True, "pending")])
def test_giving_up_withdraws_the_review_unless_the_caller_can_return(
    scene, refund, ledger, can_return, state
):
    options = {"idempotency_key": scene.run_id} if can_return else {}

    with pytest.raises(secondkey.StillPending):
        scene.start(refund, "A-1", 500, gate={"wait": 0.1}, options=options).result()

    assert (scene.review()["state"], ledger) == (state, [])


def test_callers_that_share_a_key_run_the_function_once_between_them(scene, refund, ledger):
    calls = [scene.start(refund, "A-1", 5, options={"idempotency_key": scene.run_id}) for _ in range(4)]

    scene.rita.approve(scene.review())

    assert [type(call.exception()) for call in calls].count(secondkey.AlreadyClaimed) == 3
    assert len(ledger) == 1


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


@dataclass
class Line:
    price: Decimal
    on: date


def test_every_kind_of_parameter_is_shown_by_name_and_keeps_its_type(scene):
    def ship(self, order, /, lines, *tags, speed=Speed.SLOW, weight=0.1, db, **extra):
        return self, order, lines, tags, speed, weight, db, extra

    lines, receiver, db = [Line(Decimal("19.90"), date(2026, 1, 2))], object(), object()
    call = scene.start(
        ship, receiver, 2**63 + 1, lines, "a", "b", db=db, gift=True, options={"unshown": ["db"]}
    )
    review = scene.review()
    assert list(review["arguments"]) == ["order", "lines", "tags", "speed", "weight", "gift"]
    lines.append("added while the reviewer was reading")

    scene.rita.approve(review, arguments=review["arguments"] | {"speed": "fast"})

    assert repr(call.result()) == repr(
        (receiver, 2**63 + 1, lines[:1], ("a", "b"), Speed.FAST, 0.1, db, {"gift": True})
    )


def test_a_value_that_cannot_be_shown_is_refused_before_anything_is_proposed(scene, refund):
    with pytest.raises(TypeError, match=r"amount\[0\] is nan"):
        scene.start(refund, "A-1", [float("nan")]).result()
    assert scene.reviews() == []


@pytest.mark.parametrize(
    "edit", [{"order_id": "A-1", "amount": 5}, {"order_id": "", "amount": 5, "currency": "", "x": 1}]
)
def test_an_edit_that_does_not_fit_runs_nothing_and_says_so_on_the_review(scene, refund, ledger, edit):
    call = scene.start(refund, "A-1", 5)

    scene.rita.approve(scene.review(), arguments=edit)

    assert isinstance(call.exception(), secondkey.UnusableEdit)
    assert ledger == []
    assert "do not fit" in scene.review()["reason"]


@pytest.mark.parametrize(
    ("error", "state"),
    [
        (ValueError("Declined"), "failed"),
        (TimeoutError("Slow"), "unknown"),
        (HTTPError("", 504, "Late", {}, None), "unknown"),
        (HTTPError("", 402, "No", {}, None), "failed"),
    ],
)
def test_the_functions_error_is_raised_and_reported(scene, error, state):
    def charge():
        raise error

    call = scene.start(charge)
    scene.rita.approve(scene.review())

    assert repr(call.exception()) == repr(error)
    assert scene.review()["execution"]["state"] == state


@pytest.mark.parametrize(
    "make", [lambda: "x" * 50_000_000, lambda: {"a": "\0\ud800", 1: object()}], ids=["huge", "odd"]
)
def test_no_result_keeps_the_outcome_off_the_record(scene, make):
    call = scene.start(make)
    scene.rita.approve(scene.review())

    assert call.result()
    assert scene.review()["execution"]["state"] == "succeeded"


def test_a_bad_key_is_an_error_at_once(scene, refund):
    with pytest.raises(secondkey.APIError, match="does not know that key"):
        scene.start(refund, "A-1", 5, gate={"key": "skey_0"}).result()


@dataclass
class Payment:
    amount: int
    note: str = ""
    dry_run: bool = field(init=False, default=False)

    def __post_init__(self):
        self.amount *= 100


@pytest.mark.parametrize("edit", [{}, {"note": "checked"}])
def test_an_object_is_never_rebuilt_into_something_other_than_what_was_approved(scene, edit):
    payment = Payment(5)
    payment.dry_run = True
    call = scene.start(lambda payment: asdict(payment), payment)
    approved = scene.review()["arguments"]["payment"] | edit

    scene.rita.approve(scene.review(), arguments={"payment": approved})

    assert call.result() == approved == {"amount": 500, "note": "", "dry_run": True} | edit


def test_an_edit_takes_its_type_from_the_annotation_or_from_its_neighbours(scene):
    def book(prices, tags, on: date | None = None):
        return prices, tags, on

    call = scene.start(book, [1, Decimal("2.5")], {"b", "c", "a"})
    assert scene.review()["arguments"]["tags"] == ["a", "b", "c"]

    scene.rita.approve(
        scene.review(), arguments={"prices": [Decimal("2.5")], "tags": ["a"], "on": "2026-01-02"}
    )

    assert repr(call.result()) == repr(([Decimal("2.5")], {"a"}, date(2026, 1, 2)))


def test_an_edit_that_turns_false_into_text_runs_nothing(scene):
    call = scene.start(lambda force: force, False)

    scene.rita.approve(scene.review(), arguments={"force": "false"})

    assert "cannot become text" in str(call.exception())


@pytest.mark.parametrize("unshown", ["api_key", ["apikey"]])
def test_a_slip_in_unshown_is_refused_before_it_can_leak(unshown):
    with pytest.raises(TypeError, match="api_key"):
        secondkey.Gate().requires_approval(unshown=unshown)(lambda api_key: None)


def test_an_async_function_under_a_plain_decorator_is_awaited_before_it_is_reported(shared_site):
    async def charge():
        raise ValueError("Declined")

    logged = functools.wraps(charge)(lambda: charge())
    gate = secondkey.Gate(shared_site.url, shared_site.keys["support-bot"])
    with ThreadPoolExecutor() as pool:
        call = pool.submit(asyncio.run, gate.requires_approval(run_id="wrapped")(logged)())
        [review] = until(lambda: shared_site["rita"].read("reviews?run_id=wrapped")["results"])
        shared_site["rita"].approve(review)

    assert isinstance(call.exception(), ValueError)
    assert shared_site["rita"].get(review)["execution"]["state"] == "failed"


@pytest.mark.parametrize(("listens", "state"), [(True, "unknown"), (False, "failed")])
def test_a_lost_reply_inside_the_function_is_unknown_but_a_refused_connection_is_not(scene, listens, state):
    with Relay(scene.site.url, lambda path, reply: None) as hangs_up:

        def pay():
            try:
                url = hangs_up.url if listens else f"http://127.0.0.1:{free_port()}"
                requests.get(f"{url}/healthz", headers={"Authorization": "none"}, timeout=30)
            except requests.RequestException as error:
                raise RuntimeError("The payment failed.") from error

        call = scene.start(pay)
        scene.rita.approve(scene.review())

        assert isinstance(call.exception(), RuntimeError)
    assert scene.review()["execution"]["state"] == state
