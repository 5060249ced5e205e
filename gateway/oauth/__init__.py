"""How a person signs in from an MCP client: OAuth 2.1, on oauthlib, through our own sign-in."""
