#!/bin/sh
# Plays Claude Code's part for one shell command, so that you can see the hook without it. Needs SECONDKEY_KEY.
call="\"session_id\": \"example-$$\", \"tool_use_id\": \"1\", \"tool_name\": \"Bash\", \"tool_input\": {\"command\": \"rm -r build\"}"

echo "{\"hook_event_name\": \"PreToolUse\", $call}" | secondkey-hook
echo "{\"hook_event_name\": \"PostToolUse\", $call, \"tool_response\": {\"stdout\": \"\"}}" | secondkey-hook
