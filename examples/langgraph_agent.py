"""A LangChain agent whose refund waits for a person. Its model is scripted: it needs only SECONDKEY_KEY."""

import logging
from uuid import uuid4

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver

from secondkey.langgraph import Approvals


class Model(BaseChatModel):
    """Asks for one refund, then repeats what it was told."""

    _llm_type = "scripted"

    def bind_tools(self, *args: object, **kwargs: object) -> "Model":
        return self

    def _generate(self, messages: list[BaseMessage], *args: object, **kwargs: object) -> ChatResult:
        call = {"id": "call-1", "name": "refund", "args": {"order_id": "A-1042", "amount": 120}}
        is_told = isinstance(messages[-1], ToolMessage)
        reply = AIMessage(messages[-1].content) if is_told else AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=reply)])


def refund(order_id: str, amount: int) -> str:
    """Refund an order."""
    return f"Refunded {amount} on {order_id}."


model = Model()

if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("secondkey").setLevel(logging.INFO)
    middleware = HumanInTheLoopMiddleware({"refund": True}, interrupt_mode="per_call")
    agent = create_agent(model, [refund], middleware=[middleware], checkpointer=InMemorySaver())

    config = {"configurable": {"thread_id": str(uuid4())}}
    result = Approvals(agent).invoke({"messages": ["Refund order A-1042."]}, config)
    print(result["messages"][-1].content)
