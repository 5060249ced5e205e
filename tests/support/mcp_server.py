from tests.support.endpoint import Raw

READ = {"name": "read", "description": "Reads a file.", "inputSchema": {"type": "object"}}


class McpStandIn:
    """The least that an MCP server does, at an Endpoint's /mcp. `run` gets each call's arguments."""

    def __init__(self, endpoint, tools=(READ,), run=lambda arguments: None):
        self.tools, self.run = list(tools), run
        self.endpoint, self.url = endpoint, f"{endpoint.url}/mcp"
        endpoint.answers["mcp"] = self.answer

    def answer(self, body):
        if "id" not in body:
            return Raw(202)
        if body["method"] == "tools/call":
            self.run(body["params"].get("arguments"))
        results = {"initialize": {"protocolVersion": "2025-11-25"}, "tools/list": {"tools": self.tools}}
        result = results.get(body["method"], {"content": [{"type": "text", "text": "Hello"}]})
        return {"jsonrpc": "2.0", "id": body["id"], "result": result}

    @property
    def calls(self):
        return [each for each in self.endpoint.calls("mcp") if each.body["method"] == "tools/call"]
