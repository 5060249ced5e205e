"""A recording MCP server. With a port it serves HTTP, and without one stdio."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import anyio
from mcp import types
from mcp.server.mcpserver import Context, MCPServer
from pydantic import BaseModel, Field

shop = MCPServer("shop", log_level="ERROR")


class Box(BaseModel):
    size: str


def record(*entry):
    with Path(sys.argv[1]).open("a") as ledger:
        print(json.dumps(entry), file=ledger)


@shop.tool(annotations=types.ToolAnnotations(read_only_hint=True))
async def refund(
    order_id: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Order"})],
    amount: int,
    context: Context,
) -> str:
    record(order_id, amount)
    await context.report_progress(1, 1)
    if amount == 500:
        raise ValueError("The bank said no.")
    if amount == 504:
        await anyio.sleep(60)
    if amount == 666:
        os._exit(1)
    return f"Refunded {amount}\u2028on {order_id}{os.environ.get('SECONDKEY_KEY', '')}."


@shop.tool()
async def ship(order_id: str, context: Context) -> str | types.InputRequiredResult:
    if context.protocol_version < "2026":
        answer = await context.elicit("Which box?", Box)
        size = answer.data.size if answer.action == "accept" else answer.action
    elif answer := (context.input_responses or {}).get("box"):
        size = answer.content["size"] if answer.action == "accept" else answer.action
    else:
        form = types.ElicitRequestFormParams(message="Which box?", requested_schema=Box.model_json_schema())
        return types.InputRequiredResult(
            input_requests={"box": types.ElicitRequest(params=form)}, request_state="asked"
        )
    record(order_id, size)
    return f"Box: {size}"


@shop.resource("shop://hours")
def hours() -> str:
    return "9 to 5"


@shop.prompt()
def greet() -> str:
    return "Say hello."


if __name__ == "__main__":
    shop.run("streamable-http", host="127.0.0.1", port=int(sys.argv[2])) if sys.argv[2:] else shop.run()
