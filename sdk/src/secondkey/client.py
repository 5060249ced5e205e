import inspect
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Self, TypeVar, Unpack

import httpx

from secondkey import failures, protocol
from secondkey.errors import APIError, SecondkeyError
from secondkey.review import Options, Review, Status
from secondkey.run import Run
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
        until = self._connection.deadline(timeout)
        while True:
            review = self._send(protocol.get(review, until=until, after=after))
            if not protocol.is_waiting(review, until, after):
                return review
            time.sleep(0.1)

    def converse(
        self, review: Review, reply: Callable[[Review, str], Any], timeout: float | None = None
    ) -> Review:
        """`wait`, while `reply(review, text)` answers what people write on it. None says nothing."""
        until, heard = self._connection.deadline(timeout), 0
        while review.state == "pending" and time.monotonic() < until:
            if len(review.messages) > heard and (text := protocol.unanswered(review)):
                answer = reply(review, text)
                if answer:
                    with suppress(APIError):  # It may have been decided meanwhile.
                        self.message(review, answer)
            heard = len(review.messages)
            review = self.wait(review, until - time.monotonic(), after=review.revision)
        return review

    def ask(
        self, question: str, response_schema: dict[str, Any] | None = None, **options: Unpack[Options]
    ) -> Any:
        """Wait for a person's answer. Raises NotApproved if there is none."""
        review = self.wait(self._send(protocol.ask(question, response_schema, options)))
        return review.raise_unless_approved().answer

    def execute(self, review: Review | str, action: Callable[[Review], T]) -> T:
        """Claim the approval, call `action` with the claimed review, and report how that went."""
        review = self.get(review) if isinstance(review, str) else review
        if review.execution.by == "server":
            return self.result(review)
        claim_id = protocol.new_id()
        claimed = self.claim(review, claim_id)
        try:
            result = action(claimed)
            if inspect.iscoroutine(result):
                result.close()
                raise TypeError("The action is async, and was not run. Use AsyncClient, or an async def.")
        except BaseException as error:
            self._report_or_log(claimed, claim_id, *failures.report_of(error))
            raise
        self._report_or_log(claimed, claim_id, "succeeded", result)
        return result

    def claim(self, review: Review | str, claim_id: str) -> Review:
        """Returns only if the claim is yours. `claim_id` must be random, and must never be stored."""
        until = self._connection.deadline(None)
        while True:
            try:
                return protocol.held(self._send(protocol.act(review, "claim", claim_id=claim_id)))
            except APIError as error:
                if protocol.is_spent(error):
                    break
                if error.code != "run_held" or time.monotonic() >= until:
                    raise
            time.sleep(1)
        raise protocol.refusal(self.get(review))

    def result(self, review: Review) -> Any:
        """Wait for the result of an approved call that the server makes itself."""
        until = self._connection.deadline(None)
        while protocol.awaits_server(review, until):
            review = self.wait(review, until - time.monotonic(), after=review.revision)
        return protocol.server_result(review)

    def report(self, review: Review | str, claim_id: str, status: Status, result: Any = None) -> Review:
        try:
            return self._send(protocol.outcome(review, claim_id, status, result))
        except APIError as error:
            if error.status not in (400, 413) or result is None:
                raise
            return self._send(protocol.outcome(review, claim_id, status, f"Not recorded: {error}"))

    def cancel(self, review: Review | str, reason: str | None = None) -> Review:
        return self._send(protocol.act(review, "cancel", reason=reason))

    def message(self, review: Review | str, text: str) -> Review:
        return self._send(protocol.act(review, "messages", text=text))

    def decide(self, review: Review, decision: str, **details: Any) -> Review:
        """With a person's key. `details` are the API's: `reason`, `arguments` and so on."""
        body = {"decision": decision, "payload_hash": review.payload_hash, **details}
        return self._send(protocol.act(review, "decision", **body))

    def reviews(self, **filters: str) -> Iterator[Review]:
        """Newest first, by `state`, `execution`, `run_id`, `tool` or `agent`."""
        return self._pages("/reviews", Review.from_json, filters)

    def events(self, review: Review | str) -> Iterator[dict[str, Any]]:
        return self._pages(protocol.events_path(review), dict, {})

    def start_run(
        self,
        workflow: str,
        input: dict[str, Any],
        *,
        on_behalf_of: str | None = None,
        idempotency_key: str | None = None,
    ) -> Run:
        return self._send(protocol.start_run(workflow, input, on_behalf_of, idempotency_key))

    def get_run(self, run: Run | str) -> Run:
        return self._send(protocol.get_run(run))

    def wait_for_run(
        self, run: Run | str, timeout: float | None = None, *, through_pauses: bool = True
    ) -> Run:
        """Until it ends; or, without `through_pauses`, until it needs a person. It may return still open."""
        until, after = self._connection.deadline(timeout), None
        while True:
            run = self._send(protocol.get_run(run, until=until, after=after))
            is_paused = run.state != "running"
            if run.has_ended or (is_paused and not through_pauses) or time.monotonic() >= until:
                return run
            after = run.revision if is_paused else None
            time.sleep(0.1)

    def cancel_run(self, run: Run | str, reason: str | None = None) -> Run:
        return self._send(protocol.cancel_run(run, reason))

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

    def _report_or_log(self, review: Review, claim_id: str, status: Status, result: Any) -> None:
        # Raising here would tell the caller that the action failed, and invite a second one.
        try:
            self.report(review, claim_id, status, result)
        except SecondkeyError as error:
            protocol.log_unreported(review, error)

    def _pages(self, path: str, item: Callable[[Any], T], query: dict[str, Any]) -> Iterator[T]:
        while True:
            results, cursor = self._send(protocol.page(path, item, query))
            yield from results
            if not cursor:
                return
            query = query | {"cursor": cursor}

    def _send(self, request: protocol.Request[T]) -> T:
        attempts = protocol.Attempts(self._connection, request)
        while True:
            try:
                return protocol.read(request, self._http.request(**request.http_options()))
            except (httpx.RequestError, protocol.Retry) as error:
                time.sleep(attempts.pause_after(error))
