"""An MCP server, on the official SDK, with the tools, resources and prompts that the suite calls by name."""

import sys

import anyio
from mcp import types
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.prompts.base import UserMessage

server = MCPServer("upstream", log_level="ERROR")
IMAGE = types.ImageContent(type="image", data="iVBORw0KGgo=", mime_type="image/png")
TEXT = types.TextContent(type="text", text="Some text.")
COLOURS = [{"const": "red", "title": "Red"}, {"const": "blue", "title": "Blue"}]
FORMS = {
    "test_elicitation": {"username": {"type": "string"}, "email": {"type": "string"}},
    "test_elicitation_sep1034_defaults": {
        "name": {"type": "string", "default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        "verified": {"type": "boolean", "default": True},
    },
    "test_elicitation_sep1330_enums": {
        "untitledSingle": {"type": "string", "enum": ["red", "blue"]},
        "titledSingle": {"type": "string", "oneOf": COLOURS},
        "legacyEnum": {"type": "string", "enum": ["red", "blue"], "enumNames": ["Red", "Blue"]},
        "untitledMulti": {"type": "array", "items": {"type": "string", "enum": ["red", "blue"]}},
        "titledMulti": {"type": "array", "items": {"anyOf": COLOURS}},
    },
}


def embedded(uri="test://embedded"):
    contents = types.TextResourceContents(uri=uri, mime_type="text/plain", text="Embedded text.")
    return types.EmbeddedResource(type="resource", resource=contents)


def tool(name):
    return server.tool(name, description=f"For {name}.", structured_output=False)


def prompt(name):
    return server.prompt(name, description=f"For {name}.")


def asking(properties):
    async def ask(context: Context, message: str = "Fill this in."):
        form = {"type": "object", "properties": properties}
        return str(await context.session.elicit_form(message, form, related_request_id=context.request_id))

    return ask


for name, properties in FORMS.items():
    tool(name)(asking(properties))
tool("test_simple_text")(lambda: TEXT)
tool("test_image_content")(lambda: IMAGE)
tool("test_audio_content")(lambda: types.AudioContent(type="audio", data="UklGRg==", mime_type="audio/wav"))
tool("test_embedded_resource")(lambda: embedded())
tool("test_multiple_content_types")(lambda: [TEXT, IMAGE, embedded()])
tool("test_error_handling")(lambda: 1 / 0)
prompt("test_simple_prompt")(lambda: "Say hello.")
prompt("test_prompt_with_arguments")(lambda arg1, arg2: f"Say {arg1} and {arg2}.")
prompt("test_prompt_with_embedded_resource")(lambda resourceUri: UserMessage(embedded(resourceUri)))
prompt("test_prompt_with_image")(lambda: UserMessage(IMAGE))
server.resource("test://static-text", name="text", description="Text.")(lambda: "Some text.")
server.resource("test://static-binary", name="png", description="Bytes.", mime_type="image/png")(
    lambda: b"PNG"
)
server.resource("test://template/{id}/data", name="data", description="By id.")(lambda id: f"Data of {id}.")


@tool("test_tool_with_logging")
async def log(context: Context):
    for number in range(3):
        await context.info(f"Step {number}.")
        await anyio.sleep(0.05)
    return TEXT


@tool("test_tool_with_progress")
async def progress(context: Context):
    for done in (0, 50, 100):
        await context.report_progress(done, 100)
        await anyio.sleep(0.05)
    return TEXT


@tool("test_sampling")
async def sample(prompt: str, context: Context):
    asked = [types.SamplingMessage(role="user", content=types.TextContent(type="text", text=prompt))]
    return str(
        await context.session.create_message(asked, max_tokens=9, related_request_id=context.request_id)
    )


@server.completion()
async def complete(ref, argument, context):
    return types.Completion(values=["paris"])


server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
