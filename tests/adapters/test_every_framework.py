import shutil
import subprocess
import sys
from contextlib import suppress

import pytest

from secondkey import Gate
from secondkey.testing import FakeSecondkey
from tests.adapters.drivers import DRIVERS
from tests.support.desk import Desk
from tests.support.site import ROOT


@pytest.fixture(params=DRIVERS)
def driver(request, tmp_path, desk):
    return DRIVERS[request.param](tmp_path / "agent")


def call(order, amount=120):
    return {"order_id": order, "amount": amount}


def test_an_approved_call_runs_once_and_is_reported(driver, desk, later, order):
    told = later(driver.start, call(order))
    review = desk.next()
    assert (review["tool"], review["arguments"]["amount"], driver.ledger) == ("refund", 120, [])

    desk.approve(review)

    assert told.result() == f"Refunded 120 on {order}."
    assert driver.ledger == [[order, 120]]
    assert desk.agent.get(review)["execution"]["result"] == f"Refunded 120 on {order}."


def test_parallel_calls_get_their_own_answers_and_the_model_hears_each(driver, desk, later, order):
    told = later(driver.start, call(order, 1), call(order, 2), call(order, 3))
    by_amount = {review["arguments"]["amount"]: review for review in desk.waiting(3)}

    desk.approve(by_amount[3], amount=30)
    desk.reject(by_amount[2], "Paid already.")
    desk.approve(by_amount[1])

    assert "Reason: Paid already." in told.result()
    assert any(words in told.result() for words in ("amount from 3 to 30", "a human reviewer replaced"))
    assert driver.ledger == [[order, 1], [order, 30]]
    assert [desk.agent.get(by_amount[n])["execution"]["state"] for n in (1, 2, 3)] == [
        "succeeded",
        "void",
        "succeeded",
    ]


def test_an_expiry_reads_as_a_rejection_with_a_reason(driver, order):
    driver.options = {"timeout_seconds": 1}

    assert "Nobody decided on the call to refund in time" in driver.start(call(order))
    assert driver.ledger == []


def test_it_exits_and_resumes_in_a_new_process_and_the_same_state_never_runs_twice(driver, desk, order):
    assert driver.start(call(order), wait=0) is None
    assert (driver.resume(wait=0), len(desk.reviews())) == (None, 1)
    desk.approve(amount=50)
    saved = shutil.copy(driver.folder / "saved", driver.folder / "copy")

    resume = [sys.executable, "-m", "tests.adapters.drivers", type(driver).__name__, driver.folder]
    first = subprocess.run(resume, cwd=ROOT, capture_output=True, text=True)
    shutil.copy(saved, driver.folder / "saved")
    second = driver.resume(wait=0)

    assert f"Refunded 50 on {order}." in first.stdout, first.stderr
    assert "was started before (succeeded)" in second
    assert f"Refunded 50 on {order}." in second
    assert (driver.ledger, desk.outcomes()) == ([[order, 50]], ["succeeded"])
    assert order not in str(desk.reviews()[0]["checkpoint"])


def test_two_resumes_at_once_run_the_tool_once(driver, desk, later, order):
    driver.start(call(order), wait=0)
    desk.approve()

    resumes = [later(type(driver)(driver.folder).resume) for _ in range(2)]

    assert all(each.result() for each in resumes)
    assert (driver.ledger, desk.outcomes()) == ([[order, 120]], ["succeeded"])


@pytest.mark.parametrize(("amount", "outcome"), [(500, "failed"), (504, "unknown")])
def test_an_error_is_reported_and_a_retry_does_not_repeat_the_call(driver, desk, order, amount, outcome):
    driver.start(call(order, amount), wait=0)
    desk.approve()

    with suppress(ValueError, TimeoutError):
        driver.resume()

    assert f"was started before ({outcome})" in driver.resume()
    assert (driver.ledger, desk.outcomes()) == ([[order, amount]], [outcome])


def test_all_ride_out_a_restart_and_leave_a_server_run_tool_to_the_server(
    new_site, endpoint, tmp_path, later
):
    site = new_site().populate(tools=[{"name": "refund", "runs": endpoint.runs("refund")}]).start()
    gate, desk = Gate(site.url, site.keys["support-bot"], wait=60), Desk(site)
    drivers = [driver(tmp_path / name, gate) for name, driver in DRIVERS.items()]
    endpoint.answers["refund"] = {"receipt": "R-7"}
    told = [later(driver.start, call(str(driver))) for driver in drivers]
    reviews = desk.waiting(len(drivers))

    site.kill()
    site.start()
    for review in reviews:
        desk.approve(review)

    assert all("R-7" in each.result() for each in told)
    assert (len(endpoint.received), [driver.ledger for driver in drivers]) == (
        len(drivers),
        [[]] * len(drivers),
    )


@pytest.mark.parametrize("name", DRIVERS)
def test_each_works_with_the_fake(name, tmp_path):
    with FakeSecondkey() as fake:
        fake.edit("refund", amount=5)
        driver = DRIVERS[name](tmp_path)
        driver.start(call("A-1"))

    assert (driver.ledger, fake.reviews[0].execution.state) == ([["A-1", 5]], "succeeded")


@pytest.mark.parametrize("name", DRIVERS)
def test_the_last_messages_go_with_a_call_only_if_asked_for(name, tmp_path, desk, order):
    for options in ({}, {"transcript": 3}):
        DRIVERS[name](tmp_path / str(len(options)), **options).start(call(order, len(options)), wait=0)

    by_amount = {review["arguments"]["amount"]: review["transcript"] for review in desk.waiting(2)}

    assert by_amount == {0: None, 1: [{"role": "user", "text": f'[{{"order_id": "{order}", "amount": 1}}]'}]}
