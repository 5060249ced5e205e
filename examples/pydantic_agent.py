"""A Pydantic AI agent whose refund waits for a person. Its model is scripted: it needs only SECONDKEY_KEY."""

import logging

from pydantic_ai import Agent, ModelMessage, ModelResponse, TextPart, Tool, ToolCallPart
from pydantic_ai.models.function import AgentInfo, FunctionModel

from secondkey.pydantic_ai import Approvals


def respond(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    """Asks for one refund, then repeats what it was told."""
    if len(messages) > 1:
        return ModelResponse([TextPart(" ".join(str(part.content) for part in messages[-1].parts))])
    return ModelResponse([ToolCallPart("refund", {"order_id": "A-1042", "amount": 120})])


def refund(order_id: str, amount: int) -> str:
    """Refund an order."""
    return f"Refunded {amount} on {order_id}."


model = FunctionModel(respond)

if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("secondkey").setLevel(logging.INFO)
    agent = Agent(model, tools=[Tool(refund, requires_approval=True)], capabilities=[Approvals()])

    print(agent.run_sync("Refund order A-1042.").output)
