"""Reporting each function tool that a run starts."""

from typing import Any

from agents import Agent, FunctionTool, RunContextWrapper, RunHooks, Tool
from agents.tool_context import ToolContext

from secondkey import adapting
from secondkey.openai_agents.tool_calls import parsed_arguments


class Reporter(RunHooks[Any]):
    """A run takes one set of hooks, so this passes each event on to the caller's own."""

    def __init__(self, adapter: adapting.Adapter, run_id: str, own: RunHooks[Any] | None) -> None:
        self.adapter, self.run_id, self.own = adapter, run_id, own or RunHooks()
        for name in dir(self.own):
            if name.startswith("on_") and name != "on_tool_start":
                setattr(self, name, getattr(self.own, name))

    async def on_tool_start(self, context: RunContextWrapper[Any], agent: Agent[Any], tool: Tool) -> None:
        await self.own.on_tool_start(context, agent, tool)
        if isinstance(tool, FunctionTool) and isinstance(context, ToolContext):
            shown = adapting.with_defaults(parsed_arguments(context.tool_arguments), tool.params_json_schema)
            self.adapter.report(tool.qualified_name, shown, run_id=self.run_id, node_id=agent.name)
