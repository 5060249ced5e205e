"""Log lines without payloads. An exception's own text is left out, since it often quotes a value."""

import json
import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

request_id: ContextVar[str] = ContextVar("request_id", default="")


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    error = record.exc_info and record.exc_info[1]
    # Django's messages name the path, which can hold a token. Celery's quote the exception.
    quotes = record.name.startswith(("django.request", "django.security.csrf", "celery.app.trace"))
    message = (
        ("A task failed." if record.name.startswith("celery") else "A request failed.")
        if quotes
        else record.getMessage()
    )
    fields = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname,
        "logger": record.name,
        "message": message,
        "request_id": request_id.get(),
        **getattr(record, "fields", {}),
    }
    if error:
        frames = traceback.extract_tb(error.__traceback__)
        fields |= {
            "error": type(error).__name__,
            "stack": [f"{each.filename}:{each.lineno} {each.name}" for each in frames],
        }
    return {name: value for name, value in fields.items() if value not in ("", None)}


class JSONFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(_fields(record))


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = _fields(record)
        stack, head = (
            fields.pop("stack", []),
            [fields.pop(name, "") for name in ("time", "level", "logger", "message")],
        )
        return "\n  ".join(
            [" ".join([*head, *(f"{name}={value}" for name, value in fields.items())]), *stack]
        )
