import json

import pytest
from agents import Agent, ToolGuardrailFunctionOutput, tool_input_guardrail
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

from tests.adapters.drivers import OpenAI


@pytest.fixture
def driver(desk, tmp_path):
    return OpenAI(tmp_path)


def test_a_default_that_the_model_left_out_is_shown_and_an_edit_must_fit(driver, desk, order):
    async def only_large(context, arguments, call_id):
        return arguments["amount"] > 100

    assert (
        driver.start({"order_id": order, "amount": 5}, wait=0, agent=driver.agent(needs_approval=only_large))
        is None
    )

    review = desk.next()
    assert review["arguments"] == {"order_id": order, "amount": 5, "currency": "EUR"}
    assert desk.rita.approve(review, arguments=review["arguments"] | {"amount": "5"}).status_code == 400


def test_those_decided_run_while_the_others_stay_paused(driver, desk, order):
    driver.start({"order_id": order, "amount": 1}, {"order_id": order, "amount": 2}, wait=0)
    desk.approve(amount=10)

    assert (driver.resume(wait=0), driver.ledger) == (None, [[order, 10]])
    desk.approve()

    assert driver.resume(wait=0)
    assert driver.ledger == [[order, 2], [order, 10]]


def test_a_guardrail_is_not_bypassed_by_an_edit_and_its_refusal_is_reported(driver, desk, later, order):
    guardrail = tool_input_guardrail(lambda data: ToolGuardrailFunctionOutput.reject_content("Blocked."))
    told = later(
        driver.start, {"order_id": order, "amount": 5}, agent=driver.agent(tool_input_guardrails=[guardrail])
    )
    assert desk.next()["editable"] is False

    desk.approve()

    assert (told.result(), driver.ledger, desk.outcomes()) == ("Blocked.", [], ["failed"])


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("route", ["handoff", "tool"])
def test_an_edit_reaches_the_tool_of_another_agent(driver, desk, later, order, route, saved):
    calls = [{"order_id": order, "amount": 5}]

    def front():
        def respond(call):
            if told := call.input[-1].get("output"):
                return [assistant_message(told)]
            if route == "handoff":
                return [function_call("transfer_to_support", {}, call_id="go")]
            return [function_call("support", {"input": json.dumps(calls)}, call_id="go")]

        support = driver.agent()
        if route == "handoff":
            support.model = ScriptedModel([ModelStep.respond(after_handoff)] * 2)
        reach = {"handoffs": [support]} if route == "handoff" else {"tools": [support.as_tool("support", "")]}
        return Agent("front", model=ScriptedModel([ModelStep.respond(respond)] * 2), **reach)

    def after_handoff(call):
        if call.input[-1].get("call_id") == "pay":
            return [assistant_message(call.input[-1]["output"])]
        return [function_call("refund", calls[0], call_id="pay")]

    told = later(driver.start, *calls, agent=front(), wait=0 if saved else None)
    desk.next()
    if saved:
        assert told.result() is None
    desk.approve(amount=3)

    assert f"Refunded 3 on {order}." in (driver.resume(agent=front()) if saved else told.result())
    assert (driver.ledger, desk.outcomes()) == ([[order, 3]], ["succeeded"])
