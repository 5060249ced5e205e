"""An MCP server with a refund tool, and a client that calls it through the proxy. It needs SECONDKEY_KEY."""

import asyncio
import os
import sys

from mcp import Client, StdioServerParameters
from mcp.server.mcpserver import MCPServer

shop = MCPServer("shop", log_level="WARNING")


@shop.tool()
def refund(order_id: str, amount: int) -> str:
    """Refund an order."""
    return f"Refunded {amount} on {order_id}."


async def ask_for_a_refund() -> None:
    settings = {name: value for name, value in os.environ.items() if name.startswith("SECONDKEY_")}
    behind = [sys.executable, __file__, "serve"]
    async with Client(
        StdioServerParameters(command="secondkey-mcp", args=["--", *behind], env=settings)
    ) as client:
        said = "Pending"
        while said.startswith("Pending"):
            result = await client.call_tool("refund", {"order_id": "A-1042", "amount": 120})
            print(said := " ".join(block.text for block in result.content), flush=True)


if __name__ == "__main__":
    shop.run() if sys.argv[1:] == ["serve"] else asyncio.run(ask_for_a_refund())
