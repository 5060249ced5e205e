"""One agent in each framework, behind one interface. Its model asks for the refunds that the prompt lists.

`start` and `resume` return all that the model was told, or None if the run has paused and been saved.
"""

import asyncio
import json
import sys
from pathlib import Path

from secondkey import Gate, StillPending


class Driver:
    def __init__(self, folder, gate=None, **options):
        self.folder, self.gate, self.options = Path(folder), gate or Gate(), options
        self.folder.mkdir(exist_ok=True)

        def refund(order_id: str, amount: int, currency: str = "EUR") -> str:
            """Refund an order."""
            with (self.folder / "ledger").open("a") as ledger:
                print(json.dumps([order_id, amount]), file=ledger)
            if amount in (500, 504):
                raise (TimeoutError if amount == 504 else ValueError)("The bank said no.")
            return f"Refunded {amount} on {order_id}."

        self.refund = refund

    @property
    def ledger(self):
        file = self.folder / "ledger"
        return sorted(map(json.loads, file.read_text().splitlines())) if file.exists() else []


class Batched(Driver):
    mode = "batched"
    more = ()

    def agent(self, saver, config=True):
        from langchain.agents import create_agent
        from langchain.agents.middleware import HumanInTheLoopMiddleware
        from langchain_core.messages import AIMessage
        from langchain_core.outputs import ChatGeneration, ChatResult

        from examples.langgraph_agent import Model

        class Scripted(Model):
            def _generate(self, messages, *args, **kwargs):
                if messages[-1].type == "tool":
                    reply = AIMessage(" ".join(each.content for each in messages if each.type == "tool"))
                else:
                    calls = enumerate(json.loads(messages[-1].content))
                    reply = AIMessage(
                        "", tool_calls=[{"id": f"c{n}", "name": "refund", "args": a} for n, a in calls]
                    )
                return ChatResult(generations=[ChatGeneration(message=reply)])

        middleware = HumanInTheLoopMiddleware({"refund": config}, interrupt_mode=self.mode)
        return create_agent(
            Scripted(), [self.refund], middleware=[middleware, *self.more], checkpointer=saver
        )

    def start(self, *calls, **given):
        return self.resume({"messages": [json.dumps(calls)]}, **given)

    def resume(self, input=None, config=True, wait=None):
        from langgraph.checkpoint.sqlite import SqliteSaver

        from secondkey.langgraph import Approvals

        with SqliteSaver.from_conn_string(str(self.folder / "saved")) as saver:
            approvals = Approvals(self.agent(saver, config), self.gate, wait=wait, **self.options)
            result = approvals.invoke(input, {"configurable": {"thread_id": str(self.folder)}})
        return None if "__interrupt__" in result else result["messages"][-1].content


class PerCall(Batched):
    mode = "per_call"


class OpenAI(Driver):
    def agent(self, **tool):
        from agents import Agent, function_tool
        from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

        def respond(call):
            if told := [each["output"] for each in call.input if "output" in each]:
                return [assistant_message(" ".join(told))]
            calls = enumerate(json.loads(call.input[0]["content"]))
            return [function_call("refund", arguments, call_id=f"c{n}") for n, arguments in calls]

        tools = [function_tool(self.refund, **{"needs_approval": True} | tool)]
        return Agent("support", model=ScriptedModel([ModelStep.respond(respond)] * 9), tools=tools)

    def start(self, *calls, wait=None, agent=None):
        return asyncio.run(self._run(agent or self.agent(), json.dumps(calls), wait))

    def resume(self, wait=None, agent=None):
        from agents import RunState

        async def load_and_run(agent):
            return await self._run(
                agent, await RunState.from_string(agent, (self.folder / "saved").read_text()), wait
            )

        return asyncio.run(load_and_run(agent or self.agent()))

    async def _run(self, agent, input, wait):
        from secondkey.openai_agents import Approvals

        result = await Approvals(self.gate, wait=wait, **self.options).run(
            agent, input, run_id=str(self.folder)
        )
        if result.interruptions:
            (self.folder / "saved").write_text(result.to_state().to_string())
        return result.final_output


class Pydantic(Driver):
    def agent(self, wait, tool=None):
        from pydantic_ai import Agent, DeferredToolRequests, ModelResponse, TextPart, Tool, ToolCallPart
        from pydantic_ai.models.function import FunctionModel

        from secondkey.pydantic_ai import Approvals

        def respond(messages, info):
            if len(messages) > 1:
                told = [part.content for each in messages[2:] for part in each.parts]
                return ModelResponse([TextPart(" ".join(map(str, told)))])
            calls = enumerate(json.loads(messages[0].parts[0].content))
            return ModelResponse([ToolCallPart("refund", arguments, f"c{n}") for n, arguments in calls])

        self.approvals = Approvals(self.gate, wait=wait, **self.options)
        tools = [tool or Tool(self.refund, requires_approval=True)]
        output_type = [str, DeferredToolRequests]
        return Agent(
            FunctionModel(respond), tools=tools, output_type=output_type, capabilities=[self.approvals]
        )

    def start(self, *calls, wait=None, tool=None):
        return self._saved(asyncio.run(self.agent(wait, tool).run(json.dumps(calls))))

    def resume(self, wait=None, tool=None):
        from pydantic_ai import ModelMessagesTypeAdapter

        agent, history = (
            self.agent(wait, tool),
            ModelMessagesTypeAdapter.validate_json((self.folder / "saved").read_text()),
        )
        try:
            decisions = asyncio.run(self.approvals.decisions(history))
        except StillPending:
            return None
        return self._saved(asyncio.run(agent.run(message_history=history, deferred_tool_results=decisions)))

    def _saved(self, result):
        if isinstance(result.output, str):
            return result.output
        (self.folder / "saved").write_bytes(result.all_messages_json())
        return None


class Decorated(Driver):
    """No framework, and so nothing to pause."""

    def start(self, call):
        return self.gate.requires_approval(tool="refund", **self.options)(self.refund)(**call)


DRIVERS = {driver.__name__: driver for driver in (Batched, PerCall, OpenAI, Pydantic)}

if __name__ == "__main__":
    print(DRIVERS[sys.argv[1]](sys.argv[2]).resume(wait=0))
