"""An OpenAI agent whose refund waits for a person. Its model is scripted: it needs only SECONDKEY_KEY."""

import asyncio
import logging
from uuid import uuid4

from agents import Agent, function_tool, set_tracing_disabled
from agents.testing import ModelCall, ModelStep, ScriptedModel, assistant_message, function_call

from secondkey.openai_agents import Approvals


def respond(call: ModelCall) -> list[object]:
    """Asks for one refund, then repeats what it was told."""
    if told := call.input[-1].get("output"):
        return [assistant_message(told)]
    return [function_call("refund", {"order_id": "A-1042", "amount": 120}, call_id="call-1")]


def refund(order_id: str, amount: int) -> str:
    """Refund an order."""
    return f"Refunded {amount} on {order_id}."


set_tracing_disabled(True)
model = ScriptedModel([ModelStep.respond(respond)] * 10)

if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("secondkey").setLevel(logging.INFO)
    agent = Agent("support", model=model, tools=[function_tool(refund, needs_approval=True)])

    result = asyncio.run(Approvals().run(agent, "Refund order A-1042.", run_id=str(uuid4())))
    print(result.final_output)
