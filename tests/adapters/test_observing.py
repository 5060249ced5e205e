import asyncio
import json

import pytest

from secondkey import Gate
from secondkey.testing import FakeSecondkey
from tests.adapters.drivers import DRIVERS, Batched, OpenAI, Pydantic

CALL = {"order_id": "A-1", "amount": 5}


def ungated(driver):
    """Arguments of `start` that leave the tool without the framework's own pause."""
    from pydantic_ai import Tool

    if isinstance(driver, OpenAI):
        return {"agent": driver.agent(needs_approval=False)}
    return {"tool": Tool(driver.refund)} if isinstance(driver, Pydantic) else {"config": False}


@pytest.mark.parametrize("name", DRIVERS)
def test_a_tool_runs_at_once_and_is_reported(name, tmp_path):
    driver = DRIVERS[name](tmp_path, observe=True, on_behalf_of="sam")

    with FakeSecondkey() as fake:
        assert "Refunded 5" in driver.start(CALL, **ungated(driver))

    [seen] = fake.observations
    assert (seen["tool"], seen["arguments"]) == ("refund", CALL | {"currency": "EUR"})
    assert (seen["on_behalf_of"], bool(seen["run_id"]), fake.reviews) == ("sam", True, [])


@pytest.mark.parametrize("name", DRIVERS)
def test_the_frameworks_own_pause_is_left_unanswered(name, tmp_path):
    driver = DRIVERS[name](tmp_path, Gate(observe=True))

    with FakeSecondkey() as fake:
        assert driver.start(CALL) is None

    assert driver.ledger == fake.reviews == fake.observations == []


def test_a_graphs_own_answer_resumes_it(tmp_path):
    from langgraph.types import Command

    driver = Batched(tmp_path, observe=True)

    with FakeSecondkey() as fake:
        driver.start(CALL)
        assert "Refunded 5" in driver.resume(Command(resume={"decisions": [{"type": "approve"}]}))

    assert len(fake.observations) == 1


def test_a_runs_own_hooks_still_hear_of_its_tools(tmp_path):
    from agents import RunHooks

    from secondkey.openai_agents import Approvals

    heard = []

    class Hooks(RunHooks):
        async def on_tool_start(self, *_):
            heard.append("start")

        async def on_tool_end(self, *_):
            heard.append("end")

    agent = OpenAI(tmp_path).agent(needs_approval=False)
    with FakeSecondkey() as fake:
        asyncio.run(Approvals(observe=True).run(agent, json.dumps([CALL]), run_id="r", hooks=Hooks()))

    assert (heard, len(fake.observations)) == (["start", "end"], 1)
