"""Reporting each tool that a graph starts."""

from typing import Any

from langchain_core.callbacks import BaseCallbackHandler

from secondkey import adapting
from secondkey.langgraph import tool_calls
from secondkey.review import Options


class Reporter(BaseCallbackHandler):
    """LangChain logs an error in a callback, and goes on."""

    run_inline = True

    def __init__(self, adapter: adapting.Adapter, graph: Any) -> None:
        self.adapter, self.graph = adapter, graph
        self._schemas: dict[str, dict[str, Any]] = {}

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **about: Any) -> None:
        name, inputs, metadata = serialized.get("name", ""), about.get("inputs"), about.get("metadata") or {}
        if name not in self._schemas:
            self._schemas[name] = {}  # A tool whose schema cannot be read is still reported next time.
            if tool := tool_calls.tool_in(self.graph, name):
                self._schemas[name] = {"properties": tool.args}
        own: Options = {
            "run_id": str(metadata.get("thread_id", ""))[:200],
            "node_id": str(metadata.get("langgraph_node", ""))[:200],
        }
        given = inputs if isinstance(inputs, dict) else {"input": input_str}
        self.adapter.report(name, adapting.with_defaults(given, self._schemas[name]), **own)
