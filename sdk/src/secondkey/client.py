import inspect
import time
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar, Unpack

import httpx

from secondkey import flows, protocol
from secondkey.attachment import Attachment, Content
from secondkey.review import Options, Review, Status
from secondkey.run import Run, Signal
from secondkey.submission import Submission, SubmissionDetails

T = TypeVar("T")


class Client:
    """Safe to share between threads. `url`, `key` and `wait` default to the SECONDKEY_* variables.

    `wait` is the most seconds to wait for a decision, and `retry_for` is how long any other request
    keeps trying while the server is away.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        wait: float | None = None,
        retry_for: float = 120,
    ) -> None:
        self._connection = protocol.Connection.of(url, key, wait, retry_for)
        self._http = httpx.Client(**self._connection.http_options())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def propose(self, tool: str, arguments: dict[str, Any], **options: Unpack[Options]) -> Review:
        return self._send(protocol.propose(tool, arguments, options))

    def get(self, review: Review | str) -> Review:
        return self._send(protocol.get(review))

    def wait(self, review: Review | str, timeout: float | None = None, *, after: int | None = None) -> Review:
        """Until it is decided, or with `after` until it has a later revision. It may return still pending."""
        return self.run(flows.wait(review, timeout, after))

    def converse(
        self, review: Review, reply: Callable[[Review, str], Any], timeout: float | None = None
    ) -> Review:
        """`wait`, while `reply(review, text)` answers what people write on it. None says nothing."""
        return self.run(flows.converse(review, reply, timeout))

    def ask(
        self, question: str, response_schema: dict[str, Any] | None = None, **options: Unpack[Options]
    ) -> Any:
        """Wait for a person's answer. Raises NotApproved if there is none."""
        return self.run(flows.ask(question, response_schema, options))

    def execute(self, review: Review | str, action: Callable[[Review], T]) -> T:
        """Claim the approval, call `action` with the claimed review, and report how that went."""
        return self.run(flows.execute(review, action))

    def claim(self, review: Review | str, claim_id: str) -> Review:
        """Returns only if the claim is yours. `claim_id` must be random, and must never be stored."""
        return self.run(flows.claim(review, claim_id))

    def result(self, review: Review) -> Any:
        """Wait for the result of an approved call that the server makes itself."""
        return self.run(flows.result(review))

    def report(self, review: Review | str, claim_id: str, status: Status, result: Any = None) -> Review:
        return self.run(flows.report(review, claim_id, status, result))

    def cancel(self, review: Review | str, reason: str | None = None) -> Review:
        return self._send(protocol.act(review, "cancel", reason=reason))

    def message(self, review: Review | str, text: str) -> Review:
        return self._send(protocol.act(review, "messages", text=text))

    def decide(self, review: Review, decision: str, *, wait: float = 0, **details: Any) -> Review:
        """With a person's key. `details` are the API's: `reason`, `arguments` and so on.

        For a workflow's review, it waits up to `wait` seconds (at most 30) for the run to pause or end.
        The result's `run_state` says which.
        """
        return self._send(protocol.decide(review, decision, details, wait))

    def reviews(self, **filters: str) -> Iterator[Review]:
        """Newest first, by `state`, `execution`, `run_id`, `tool`, `agent` or `idempotency_key`."""
        return self._pages("/reviews", Review.from_json, filters)

    def events(self, review: Review | str) -> Iterator[dict[str, Any]]:
        return self._pages(protocol.events_path(review), dict, {})

    def upload(self, content: Content, name: str | None = None) -> Attachment:
        """Takes bytes, an open file or a Path. It is removed after a day unless something names it."""
        return self._send(protocol.upload(content, name))

    def download(self, attachment: Attachment | str) -> bytes:
        return self._send(protocol.download(attachment))

    def start_run(
        self,
        workflow: str,
        input: dict[str, Any],
        *,
        on_behalf_of: str | None = None,
        idempotency_key: str | None = None,
        callback_url: str | None = None,
        wait: float = 0,
    ) -> Run:
        """Waits up to `wait` seconds for the run to pause or end. It may return still running."""
        request = protocol.start_run(workflow, input, on_behalf_of, idempotency_key, callback_url)
        return self.run(flows.start_run(request, wait))

    def get_run(self, run: Run | str) -> Run:
        return self._send(protocol.get_run(run))

    def wait_for_run(
        self, run: Run | str, timeout: float | None = None, *, through_pauses: bool = True
    ) -> Run:
        """Until it ends; or, without `through_pauses`, until it needs a person. It may return still open."""
        return self.run(flows.wait_for_run(run, timeout, through_pauses))

    def cancel_run(self, run: Run | str, reason: str | None = None) -> Run:
        return self._send(protocol.cancel_run(run, reason))

    def send_signal(
        self, run: Run | str, name: str, data: Any = None, *, idempotency_key: str | None = None
    ) -> Signal:
        """For a `wait` step. One that comes early is kept, and one that comes too late raises APIError."""
        return self._send(protocol.send_signal(run, name, data, idempotency_key))

    def submit(
        self, slug: str, name: str, manifest: dict[str, Any], **details: Unpack[SubmissionDetails]
    ) -> Submission:
        """With a person's key. The same slug again makes the next version, and cancels a pending one."""
        return self._send(protocol.submit(slug, name, manifest, details))

    def get_submission(self, submission: Submission | str) -> Submission:
        return self._send(protocol.get_submission(submission))

    def submissions(self, **filters: str) -> Iterator[Submission]:
        """Newest first, by `state` or `slug`."""
        return self._pages(protocol.SUBMISSIONS, Submission.from_json, filters)

    def withdraw(self, submission: Submission | str) -> Submission:
        return self._send(protocol.withdraw(submission))

    def run(self, flow: flows.Flow[T], *, retry_for: float | None = None) -> T:
        """Carry out a flow from `secondkey.flows`. `retry_for` overrides the client's own."""
        resume: Callable[[Any], flows.Step] = flow.send
        value: Any = None
        while True:
            try:
                step = resume(value)
            except StopIteration as end:
                return end.value
            try:
                resume, value = flow.send, self._take(step, retry_for)
            except BaseException as error:
                resume, value = flow.throw, error

    def _take(self, step: flows.Step, retry_for: float | None) -> Any:
        match step:
            case flows.Deadline(seconds):
                return self._connection.deadline(seconds)
            case flows.Pause(seconds):
                return time.sleep(seconds)
            case flows.Invoke(function):
                if inspect.iscoroutine(result := function()):
                    result.close()
                    raise TypeError("The action is async, and was not run. Use AsyncClient, or an async def.")
                return result
        return self._send(step, retry_for)

    def _pages(self, path: str, item: Callable[[Any], T], query: dict[str, Any]) -> Iterator[T]:
        while True:
            results, cursor = self._send(protocol.page(path, item, query))
            yield from results
            if not cursor:
                return
            query = query | {"cursor": cursor}

    def _send(self, request: protocol.Request[T], retry_for: float | None = None) -> T:
        if protocol.stand_in:
            return protocol.read(request, protocol.stand_in(request))
        attempts = protocol.Attempts(self._connection, request, retry_for)
        while True:
            try:
                return protocol.read(request, self._http.request(**request.http_options()))
            except (httpx.RequestError, protocol.Retry) as error:
                time.sleep(attempts.pause_after(error))
