"""`secondkey-mcp`: a relay that stands in front of any MCP server, and gates its tool calls."""
