import asyncio
import json
from contextlib import aclosing, closing

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from secondkey.langgraph import Approvals
from secondkey.testing import FakeSecondkey
from tests.adapters.drivers import Batched

INPUT = {"messages": [json.dumps([{"order_id": "A-1", "amount": 120}])]}
THREAD = {"configurable": {"thread_id": "streamed"}}


@pytest.fixture(params=["stream", "astream"])
def read(request):
    """The names in the chunks of a stream, which is closed at `until`."""

    def sync(approvals, input, until=None):
        names = []
        with closing(approvals.stream(input, THREAD, stream_mode="updates")) as stream:
            for chunk in stream:
                names += chunk
                if until in chunk:
                    break
        return names

    async def in_a_loop(approvals, input, until=None):
        names = []
        async with aclosing(approvals.astream(input, THREAD, stream_mode="updates")) as stream:
            async for chunk in stream:
                names += chunk
                if until in chunk:
                    break
        return names

    return sync if request.param == "stream" else lambda *args: asyncio.run(in_a_loop(*args))


@pytest.fixture
def driver(tmp_path):
    return Batched(tmp_path)


@pytest.fixture
def fake():
    with FakeSecondkey() as fake:
        yield fake


def test_a_stream_goes_on_through_a_review(read, driver, fake):
    fake.edit(amount=60)

    names = read(Approvals(driver.agent(InMemorySaver())), INPUT)

    assert [name for name in names if "." not in name] == ["model", "__interrupt__", "tools", "model"]
    assert (driver.ledger, fake.reviews[0].execution.state) == ([["A-1", 60]], "succeeded")


def test_a_stream_ends_with_the_wait_and_a_later_one_goes_on(read, driver, fake):
    approvals = Approvals(driver.agent(InMemorySaver()), wait=0)
    fake.hold()
    assert (read(approvals, INPUT)[-1], driver.ledger) == ("__interrupt__", [])

    fake.approve()

    assert "tools" in read(approvals, None)
    assert driver.ledger == [["A-1", 120]]


def test_closing_a_stream_reports_a_claim_that_was_not_used(read, driver, fake):
    approvals = Approvals(driver.agent(InMemorySaver()))
    fake.approve()

    read(approvals, INPUT, "HumanInTheLoopMiddleware.after_model")

    assert (driver.ledger, fake.reviews[0].execution.state) == ([], "failed")


def test_an_observing_stream_reports_its_tools(read, driver, fake):
    assert "tools" in read(Approvals(driver.agent(InMemorySaver(), config=False), observe=True), INPUT)
    assert [each["tool"] for each in fake.observations] == ["refund"]
