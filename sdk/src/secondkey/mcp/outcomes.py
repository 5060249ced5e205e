"""What an MCP server's reply says about whether the tool ran."""

from typing import Any

from secondkey import error_texts
from secondkey.mcp import messages
from secondkey.mcp.messages import Message
from secondkey.review import Status

MAX_RESULT_CHARS = 20_000

Outcome = tuple[Status, Any]


def of_reply(reply: Message, *, has_begun: bool) -> Outcome:
    """`has_begun` says that the tool has shown signs of running, so no error code can mean otherwise."""
    if error := messages.object_in(reply, "error"):
        is_refusal = error.get("code") in messages.NOT_BEGUN and not has_begun
        # The TypeScript SDK also uses "invalid params" for output that does not fit the tool's schema.
        is_refusal = is_refusal and "Output validation error" not in str(error.get("message"))
        return "failed" if is_refusal else "unknown", error
    result = reply.get("result")
    if not isinstance(result, dict) or result.get("resultType", "complete") != "complete":
        return "unknown", {"error": "The MCP server's reply has no result of a known kind."}
    content = result["content"] if isinstance(result.get("content"), list) else []
    blocks = [block for block in content if isinstance(block, dict)]
    text = "\n".join(str(block.get("text", f"({block.get('type')})")) for block in blocks)[:MAX_RESULT_CHARS]
    if result.get("isError"):
        return "unknown" if error_texts.hides_outcome(text) else "failed", text
    return "succeeded", text


def task_in(reply: Message) -> str | None:
    """The id of the task that the server started in place of answering."""
    result = messages.object_in(reply, "result")
    task = result if result.get("resultType") == "task" else messages.object_in(result, "task")
    return task["taskId"] if isinstance(task.get("taskId"), str) else None


def of_task(method: str, reply: Message) -> Outcome | None:
    """From the reply to a client's request about a task. None while it has no outcome."""
    if not (result := messages.object_in(reply, "result")):
        return None  # The request failed, which says nothing of the task.
    if method == "tasks/result":
        return of_reply(reply, has_begun=True)
    if result.get("status") in ("completed", "failed") and ("result" in result or "error" in result):
        return of_reply(result, has_begun=True)
    return ("unknown", {"error": "The task was cancelled."}) if result.get("status") == "cancelled" else None
