"""The MCP gateway: this server in front of other MCP servers, at /mcp/NAME."""
