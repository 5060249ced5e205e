"""`secondkey-hook`: a command hook for Claude Code.

It starts twice for every tool call, so it imports neither httpx nor the rest of the SDK.
"""
