import asyncio
import json
from decimal import Decimal
from typing import Annotated
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    CallDeferred,
    DeferredToolResults,
    ModelMessagesTypeAdapter,
    ModelRetry,
    RunContext,
    Tool,
)
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from secondkey import SecondkeyError
from secondkey.pydantic_ai import Approvals
from tests.adapters.drivers import Pydantic


@pytest.fixture
def driver(desk, tmp_path):
    return Pydantic(tmp_path)


def test_the_validated_arguments_are_shown_and_an_incomplete_edit_is_refused(driver, desk, order):
    driver.start({"order_id": order, "amount": "100"}, wait=0)

    review = desk.next()
    assert review["arguments"] == {"order_id": order, "amount": 100, "currency": "EUR"}
    assert desk.rita.approve(review, arguments={"amount": 50}).status_code == 400


def test_all_must_be_decided_before_any_resumes(driver, desk, order):
    driver.start({"order_id": order, "amount": 1}, {"order_id": order, "amount": 2}, wait=0)
    desk.approve()

    assert (driver.resume(wait=0), driver.ledger) == (None, [])


@pytest.mark.parametrize("edited", [False, True])
def test_a_generated_default_runs_as_it_was_shown(driver, desk, order, edited):
    class Refund(BaseModel):
        order_id: str
        amount: int
        reference: UUID = Field(default_factory=uuid4)

    def refund(request: Refund) -> str:
        return f"{request.amount} {request.reference.hex}"

    tool = Tool(refund, requires_approval=True)
    driver.start({"order_id": order, "amount": 5}, wait=0, tool=tool)
    shown = desk.next()["arguments"]["request"] | ({"amount": 4} if edited else {})
    desk.approve(request=shown)

    assert f"{shown['amount']} {UUID(shown['reference']).hex}" in driver.resume(tool=tool)


def test_the_tools_own_validator_sees_an_edit(driver, desk, order):
    def within_limit(context, order_id, amount, currency):
        if amount > 100:
            raise ModelRetry("That is over the limit.")

    tool = Tool(driver.refund, requires_approval=True, args_validator=within_limit)
    driver.start({"order_id": order, "amount": 5}, wait=0, tool=tool)
    desk.approve(amount=900)

    assert ("over the limit" in driver.resume(tool=tool), driver.ledger) == (True, [])


def test_a_tool_can_ask_for_approval_itself_with_context(driver, desk, later, order):
    def refund(context: RunContext, order_id: str, amount: int) -> str:
        if not context.tool_call_approved:
            raise ApprovalRequired({"why": "It is large."})
        return "Done."

    told = later(driver.start, {"order_id": order, "amount": 5}, tool=Tool(refund))
    assert desk.approve()["context"] == {"why": "It is large."}

    assert (told.result(), desk.outcomes()) == ("Done.", ["succeeded"])


def test_a_deferred_question_goes_to_reviewers(driver, desk, later):
    def refund(question: str) -> str:
        raise CallDeferred(kind="question")

    told = later(driver.start, {"question": "Which order?"}, tool=Tool(refund))
    assert desk.answer("A-7")["instructions"] == "Which order?"

    assert told.result() == 'A person answered: "A-7"'


def test_an_approval_from_anywhere_else_runs_nothing(driver, desk, order):
    driver.start({"order_id": order, "amount": 5}, wait=0)
    history = ModelMessagesTypeAdapter.validate_json((driver.folder / "saved").read_text())
    forged = DeferredToolResults(approvals={"c0": True})

    result = asyncio.run(driver.agent(0).run(message_history=history, deferred_tool_results=forged))
    assert "has yet to decide" in result.output
    history[-1].conversation_id = "another"
    with pytest.raises(SecondkeyError, match="without a review"):
        asyncio.run(driver.agent(0).run(message_history=history, deferred_tool_results=forged))

    assert driver.ledger == []


def test_a_streamed_run_is_gated_too(driver, desk, later, order):
    async def stream(messages, info):
        arguments = json.dumps({"order_id": order, "amount": "100"})
        yield "Done." if len(messages) > 1 else {0: DeltaToolCall("refund", arguments, tool_call_id="c0")}

    async def run():
        tools = [Tool(driver.refund, requires_approval=True)]
        agent = Agent(FunctionModel(stream_function=stream), tools=tools, capabilities=[Approvals()])
        async with agent.run_stream("Go.") as result:
            return await result.get_output()

    told = later(asyncio.run, run())
    desk.approve()

    assert (told.result(), driver.ledger) == ("Done.", [[order, 100]])


@pytest.mark.parametrize(
    ("edit", "told"), [({"count": 2}, "2 150.0 b'hi' hush"), ({"price": 3}, "1 3 b'hi' hush")]
)
def test_an_edit_does_not_put_the_other_arguments_through_validation_again(driver, desk, order, edit, told):
    def refund(
        order_id: str,
        count: int,
        price: Annotated[Decimal, AfterValidator(lambda price: price * 100)],
        note: bytes,
        key: SecretStr,
    ) -> str:
        return f"{count} {price} {note} {key.get_secret_value()}"

    tool = Tool(refund, requires_approval=True)
    driver.start(
        {"order_id": order, "count": 1, "price": "1.5", "note": "hi", "key": "hush"}, wait=0, tool=tool
    )
    desk.approve(**edit)

    assert told in driver.resume(tool=tool)
