"""What the sync and async clients share: each request, how a reply is read, and when to try again."""

import logging
import math
import os
import random
import secrets
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import takewhile
from typing import Any, Generic, TypeVar
from urllib.parse import quote

import httpx

from secondkey import errors, values
from secondkey.attachment import Attachment, Content, bytes_of, id_of_attachment, name_of
from secondkey.review import Options, Review, Status, id_of
from secondkey.run import Run, Signal
from secondkey.submission import Submission, SubmissionDetails

logger = logging.getLogger("secondkey")

T = TypeVar("T")

DEFAULT_URL = "http://127.0.0.1:8000"
SUBMISSIONS = "/marketplace/submissions"
LONG_POLL_SECONDS = 30
REQUEST_SECONDS = 30
MAX_RESULT_CHARS = 1_000_000
NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout)

# While `secondkey.testing` has set this, it answers every request in place of a server.
stand_in: "Callable[[Request[Any]], httpx.Response] | None" = None
_certificates = cache(httpx.create_ssl_context)  # Loading them takes longer than a request.


@dataclass(frozen=True)
class Connection:
    url: str
    key: str = field(repr=False)
    wait: float | None
    retry_for: float

    @classmethod
    def of(cls, url: str | None, key: str | None, wait: float | None, retry_for: float) -> "Connection":
        url = (url or os.environ.get("SECONDKEY_URL") or DEFAULT_URL).strip().rstrip("/")
        key = (key or os.environ.get("SECONDKEY_KEY", "")).strip() or ("no key" if stand_in else "")
        if not url.startswith(("http://", "https://")):
            raise errors.SecondkeyError(f"SECONDKEY_URL must start with http:// or https://, unlike {url!r}.")
        if not (key and key.isascii() and key.isprintable()):
            raise errors.SecondkeyError('Set SECONDKEY_KEY to a key from "secondkey key --agent NAME".')
        if wait is None and (given := os.environ.get("SECONDKEY_WAIT", "").strip()):
            if not given.replace(".", "", 1).isdecimal():
                raise errors.SecondkeyError(f"SECONDKEY_WAIT must be a number of seconds, not {given!r}.")
            wait = float(given)
        return cls(url.removesuffix("/api/v1"), key, wait, retry_for)

    def http_options(self) -> dict[str, Any]:
        return {
            "base_url": f"{self.url}/api/v1",
            "headers": {"Authorization": f"Bearer {self.key}", "Content-Type": "application/json"},
            "verify": _certificates(),
            # Each long poll holds a connection, and must not keep a claim waiting for one.
            "limits": httpx.Limits(max_connections=None, max_keepalive_connections=20),
        }

    def deadline(self, timeout: float | None) -> float:
        seconds = self.wait if timeout is None else timeout
        return math.inf if seconds is None else time.monotonic() + seconds


@dataclass(frozen=True)
class Request(Generic[T]):
    method: str
    path: str
    read: Callable[[Any], T]
    body: Any = None  # Bytes are sent as they are, and anything else as JSON.
    query: dict[str, Any] = field(default_factory=dict)
    repeatable: bool = True
    opens: bool = False  # The caller's `wait` covers its outages too.
    retry_for: float | None = None  # In place of the client's own.
    until: float | None = None  # Makes it a long poll, which also retries until then.
    wait_until: float | None = None  # Lets the server delay its reply to a write. Retries are as usual.
    reads_bytes: bool = False

    def http_options(self) -> dict[str, Any]:
        query = {name: value for name, value in self.query.items() if value is not None}
        seconds: float = REQUEST_SECONDS
        if self.until is not None:
            query["wait"] = _poll_seconds(self.until)
            seconds = query["wait"] + 5
        elif self.wait_until is not None:
            query["wait"] = _poll_seconds(self.wait_until)
            seconds += query["wait"]
        is_file = isinstance(self.body, bytes)
        return {
            "method": self.method,
            "url": self.path,
            "params": query,
            "content": self.body if is_file or self.body is None else values.dumps(self.body),
            "headers": _trace_headers() | ({"Content-Type": "application/octet-stream"} if is_file else {}),
            "timeout": httpx.Timeout(seconds, connect=5),
        }


def _trace_headers() -> dict[str, str]:
    """The `traceparent` of the caller's span, if its program uses OpenTelemetry."""
    headers: dict[str, str] = {}
    if "opentelemetry.trace" in sys.modules:
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        TraceContextTextMapPropagator().inject(headers)
    return headers


def _poll_seconds(until: float) -> float:
    return round(min(max(until - time.monotonic(), 0), LONG_POLL_SECONDS), 3)


class Retry(Exception):
    def __init__(self, cause: str, after: float = 0) -> None:
        super().__init__(cause)
        self.after = after


def read(request: Request[T], reply: httpx.Response) -> T:
    """Anything but a well-formed success raises, so that no reply is ever taken for a yes."""
    # A proxy's own page would lack this header.
    if request.reads_bytes and reply.is_success and "Content-Disposition" in reply.headers:
        return request.read(reply.content)
    try:
        data = values.loads(reply.content)
        if reply.is_success and not request.reads_bytes:
            return request.read(data)
        problem = {"detail": reply.reason_phrase} | data
    except (ValueError, TypeError, KeyError, AttributeError):
        problem = {"detail": "The reply was not from Secondkey. Check SECONDKEY_URL."}
    is_busy = reply.status_code in (408, 429) and request.repeatable
    if reply.is_success or reply.is_server_error or is_busy:
        after = reply.headers.get("Retry-After", "")
        raise Retry(f"{reply.status_code}: {problem['detail']}", int(after) if after.isdecimal() else 0)
    raise (errors.Stopped if problem.get("code") == "stopped" else errors.APIError)(
        reply.status_code, problem
    )


class Attempts:
    def __init__(self, connection: Connection, request: Request[Any], retry_for: float | None) -> None:
        self.url = connection.url
        self.repeatable = request.repeatable
        seconds = next(
            each for each in (request.retry_for, retry_for, connection.retry_for) if each is not None
        )
        self.until = time.monotonic() + seconds if request.until is None else request.until
        if request.opens and connection.wait is not None:
            self.until = min(self.until, connection.deadline(None))
        self.failures = 0

    def pause_after(self, error: Exception) -> float:
        """Seconds until the next attempt. Raises Unavailable when there will be none."""
        left = self.until - time.monotonic()
        cause = str(error) or type(error).__name__
        if left <= 0 or not (self.repeatable or isinstance(error, NEVER_SENT)):
            raise errors.Unavailable(f"Secondkey at {self.url} gave no answer: {cause}") from error
        if not self.failures:
            logger.warning("Secondkey at %s is not answering (%s). Trying again.", self.url, cause)
        self.failures += 1
        backoff = min(0.1 * 2 ** min(self.failures, 6), 3) * random.uniform(0.5, 1)
        return min(max(backoff, getattr(error, "after", 0)), left)


def new_id() -> str:
    return secrets.token_urlsafe(24)


def propose(tool: str, arguments: dict[str, Any], options: Options) -> Request[Review]:
    return _create({"tool": tool, "arguments": arguments, **options})


def ask(question: str, response_schema: dict[str, Any] | None, options: Options) -> Request[Review]:
    return _create(
        {**options, "kind": "question", "instructions": question, "response_schema": response_schema}
    )


def announced(review: Review) -> Review:
    if review.state == "pending":
        logger.info("%s is waiting for a person at %s", review.tool, review.url)
    return review


def unanswered(review: Review) -> str | None:
    """What people have written on the review since the agent last did."""
    latest = list(takewhile(lambda message: message["author_kind"] != "agent", reversed(review.messages)))
    return "\n\n".join(message["text"] for message in reversed(latest)) or None


def _create(body: dict[str, Any]) -> Request[Review]:
    # With a key, a request that is sent again finds the same review.
    body["idempotency_key"] = body.get("idempotency_key") or new_id()
    if attachments := body.pop("attachments", None):
        body["attachments"] = [id_of_attachment(each) for each in attachments]
    if isinstance(body.get("transcript"), int):
        raise TypeError('Only an adapter takes transcript=N. Give a list of {"role": ..., "text": ...}.')
    body = {name: values.to_json(value, name) for name, value in body.items()}
    return Request("POST", "/reviews", Review.from_json, body, opens=True)


def upload(content: Content, name: str | None) -> Request[Attachment]:
    query = {"name": name or name_of(content) or "file"}
    return Request("POST", "/attachments", Attachment.from_json, bytes_of(content), query, opens=True)


def download(attachment: Attachment | str) -> Request[bytes]:
    path = f"/attachments/{quote(id_of_attachment(attachment), safe='')}"
    return Request("GET", path, bytes, reads_bytes=True)


def get(review: Review | str, *, until: float | None = None, after: int | None = None) -> Request[Review]:
    return Request("GET", _path(review), Review.from_json, query={"after": after}, until=until)


def is_waiting(review: Review, until: float, after: int | None) -> bool:
    unchanged = review.state == "pending" if after is None else review.revision <= after
    return unchanged and time.monotonic() < until


def page(path: str, item: Callable[[Any], T], query: dict[str, Any]) -> Request[tuple[list[T], str | None]]:
    def read_page(data: Any) -> tuple[list[T], str | None]:
        # Only the cursor is taken from `next`, so the key goes nowhere but to the configured server.
        cursor = data["next"] and httpx.URL(data["next"]).params["cursor"]
        return [item(result) for result in data["results"]], cursor

    return Request("GET", path, read_page, query=query)


def events_path(review: Review | str) -> str:
    return f"{_path(review)}/events"


def act(review: Review | str, action: str, **body: Any) -> Request[Review]:
    given = {name: values.to_json(value, name) for name, value in body.items() if value is not None}
    return Request(
        "POST", f"{_path(review)}/{action}", Review.from_json, given, repeatable=action != "messages"
    )


def decide(review: Review, decision: str, details: dict[str, Any], wait: float) -> Request[Review]:
    body = {"decision": decision, "payload_hash": review.payload_hash, **details}
    return replace(act(review, "decision", **body), wait_until=time.monotonic() + wait if wait else None)


def outcome(review: Review | str, claim_id: str, status: Status, result: Any) -> Request[Review]:
    """No result is odd or large enough to keep the outcome off the record."""
    try:
        result = values.to_json(result, "result", lenient=True)
        text = values.dumps(result)
    except Exception as error:
        result = text = f"The result could not be recorded: {type(error).__name__}."
    if len(text) > MAX_RESULT_CHARS:
        result = {"truncated": True, "characters": len(text), "beginning": text[:10_000]}
    return act(review, "outcome", claim_id=claim_id, status=status, result=result)


def held(review: Review) -> Review:
    """The review, if the reply gave this caller the claim."""
    if review.state == "approved" and review.execution.claimed_by_you:
        return review
    raise refusal(review)


def refusal(review: Review) -> errors.NotApproved:
    """Why a claim was not granted."""
    review.raise_unless_approved()
    # Still unclaimed means that the approval arrived just after the claim was refused.
    return (errors.StillPending if review.execution.state == "unclaimed" else errors.AlreadyClaimed)(review)


def awaits_server(review: Review, until: float) -> bool:
    is_open = review.execution.state in ("unclaimed", "claimed")
    return review.state == "approved" and is_open and time.monotonic() < until


def server_result(review: Review) -> Any:
    if review.raise_unless_approved().execution.state != "succeeded":
        raise errors.ToolFailed(review)
    return review.execution.result


def is_spent(error: errors.APIError) -> bool:
    return error.code in ("not_approved", "approval_void", "already_claimed")


def log_unreported(review: Review, error: Exception) -> None:
    logger.error("%s ran, but its outcome is not on record at %s: %s", review.tool, review.url, error)


def start_run(
    workflow: str, input: dict[str, Any], on_behalf_of: str | None, key: str | None, callback_url: str | None
) -> Request[Run]:
    body = {
        "input": values.to_json(input, "input"),
        "on_behalf_of": on_behalf_of,
        "idempotency_key": key or new_id(),
    }
    if callback_url:
        body["callback_url"] = callback_url
    return Request("POST", f"/workflows/{quote(workflow, safe='')}/runs", Run.from_json, body, opens=True)


def get_run(run: Run | str, *, until: float | None = None, after: int | None = None) -> Request[Run]:
    return Request("GET", _run_path(run), Run.from_json, query={"after": after}, until=until)


def cancel_run(run: Run | str, reason: str | None) -> Request[Run]:
    return Request("POST", f"{_run_path(run)}/cancel", Run.from_json, {"reason": reason})


def send_signal(run: Run | str, name: str, data: Any, key: str | None) -> Request[Signal]:
    body = {"data": values.to_json(data, "data"), "idempotency_key": key or new_id()}
    return Request("POST", f"{_run_path(run)}/signals/{quote(name, safe='')}", Signal.from_json, body)


def submit(slug: str, name: str, manifest: dict[str, Any], details: SubmissionDetails) -> Request[Submission]:
    body = values.to_json({"slug": slug, "name": name, "manifest": manifest, **details}, "submission")
    return Request("POST", SUBMISSIONS, Submission.from_json, body, repeatable=False)


def get_submission(submission: Submission | str) -> Request[Submission]:
    return Request("GET", _submission_path(submission), Submission.from_json)


def withdraw(submission: Submission | str) -> Request[Submission]:
    return Request("POST", f"{_submission_path(submission)}/withdraw", Submission.from_json, {})


def _submission_path(submission: Submission | str) -> str:
    return f"{SUBMISSIONS}/{quote(submission if isinstance(submission, str) else submission.id, safe='')}"


def _run_path(run: Run | str) -> str:
    return f"/runs/{quote(run if isinstance(run, str) else run.id, safe='')}"


def _path(review: Review | str) -> str:
    return f"/reviews/{quote(id_of(review), safe='')}"
