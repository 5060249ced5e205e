import asyncio
import inspect
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any, Self, TypeVar, Unpack

import httpx

from secondkey import failures, protocol
from secondkey.errors import APIError, SecondkeyError
from secondkey.review import Options, Review, Status
from secondkey.run import Run
from secondkey.submission import Submission, SubmissionDetails

T = TypeVar("T")


class AsyncClient:
    """`Client` for asyncio, with the same methods. Use one within one event loop."""

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        wait: float | None = None,
        retry_for: float = 120,
    ) -> None:
        self._connection = protocol.Connection.of(url, key, wait, retry_for)
        self._http = httpx.AsyncClient(**self._connection.http_options())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._http.aclose()

    async def propose(self, tool: str, arguments: dict[str, Any], **options: Unpack[Options]) -> Review:
        return await self._send(protocol.propose(tool, arguments, options))

    async def get(self, review: Review | str) -> Review:
        return await self._send(protocol.get(review))

    async def wait(
        self, review: Review | str, timeout: float | None = None, *, after: int | None = None
    ) -> Review:
        until = self._connection.deadline(timeout)
        while True:
            review = await self._send(protocol.get(review, until=until, after=after))
            if not protocol.is_waiting(review, until, after):
                return review
            await asyncio.sleep(0.1)

    async def converse(
        self, review: Review, reply: Callable[[Review, str], Any], timeout: float | None = None
    ) -> Review:
        until, heard = self._connection.deadline(timeout), 0
        while review.state == "pending" and time.monotonic() < until:
            if len(review.messages) > heard and (text := protocol.unanswered(review)):
                answer = reply(review, text)
                answer = await answer if inspect.isawaitable(answer) else answer
                if answer:
                    with suppress(APIError):  # It may have been decided meanwhile.
                        await self.message(review, answer)
            heard = len(review.messages)
            review = await self.wait(review, until - time.monotonic(), after=review.revision)
        return review

    async def ask(
        self, question: str, response_schema: dict[str, Any] | None = None, **options: Unpack[Options]
    ) -> Any:
        review = await self.wait(await self._send(protocol.ask(question, response_schema, options)))
        return review.raise_unless_approved().answer

    async def execute(self, review: Review | str, action: Callable[[Review], Awaitable[T] | T]) -> T:
        review = await self.get(review) if isinstance(review, str) else review
        if review.execution.by == "server":
            return await self.result(review)
        claim_id = protocol.new_id()
        claimed = await self.claim(review, claim_id)
        try:
            outcome = action(claimed)
            result = await outcome if inspect.isawaitable(outcome) else outcome
        except BaseException as error:
            await self._report_or_log(claimed, claim_id, *failures.report_of(error))
            raise
        await self._report_or_log(claimed, claim_id, "succeeded", result)
        return result

    async def claim(self, review: Review | str, claim_id: str) -> Review:
        until = self._connection.deadline(None)
        while True:
            try:
                return protocol.held(await self._send(protocol.act(review, "claim", claim_id=claim_id)))
            except APIError as error:
                if protocol.is_spent(error):
                    break
                if error.code != "run_held" or time.monotonic() >= until:
                    raise
            await asyncio.sleep(1)
        raise protocol.refusal(await self.get(review))

    async def result(self, review: Review) -> Any:
        until = self._connection.deadline(None)
        while protocol.awaits_server(review, until):
            review = await self.wait(review, until - time.monotonic(), after=review.revision)
        return protocol.server_result(review)

    async def report(self, review: Review | str, claim_id: str, status: Status, result: Any = None) -> Review:
        try:
            return await self._send(protocol.outcome(review, claim_id, status, result))
        except APIError as error:
            if error.status not in (400, 413) or result is None:
                raise
            return await self._send(protocol.outcome(review, claim_id, status, f"Not recorded: {error}"))

    async def cancel(self, review: Review | str, reason: str | None = None) -> Review:
        return await self._send(protocol.act(review, "cancel", reason=reason))

    async def message(self, review: Review | str, text: str) -> Review:
        return await self._send(protocol.act(review, "messages", text=text))

    async def decide(self, review: Review, decision: str, **details: Any) -> Review:
        body = {"decision": decision, "payload_hash": review.payload_hash, **details}
        return await self._send(protocol.act(review, "decision", **body))

    def reviews(self, **filters: str) -> AsyncIterator[Review]:
        return self._pages("/reviews", Review.from_json, filters)

    def events(self, review: Review | str) -> AsyncIterator[dict[str, Any]]:
        return self._pages(protocol.events_path(review), dict, {})

    async def start_run(
        self,
        workflow: str,
        input: dict[str, Any],
        *,
        on_behalf_of: str | None = None,
        idempotency_key: str | None = None,
    ) -> Run:
        return await self._send(protocol.start_run(workflow, input, on_behalf_of, idempotency_key))

    async def get_run(self, run: Run | str) -> Run:
        return await self._send(protocol.get_run(run))

    async def wait_for_run(
        self, run: Run | str, timeout: float | None = None, *, through_pauses: bool = True
    ) -> Run:
        until, after = self._connection.deadline(timeout), None
        while True:
            run = await self._send(protocol.get_run(run, until=until, after=after))
            is_paused = run.state != "running"
            if run.has_ended or (is_paused and not through_pauses) or time.monotonic() >= until:
                return run
            after = run.revision if is_paused else None
            await asyncio.sleep(0.1)

    async def cancel_run(self, run: Run | str, reason: str | None = None) -> Run:
        return await self._send(protocol.cancel_run(run, reason))

    async def submit(
        self, slug: str, name: str, manifest: dict[str, Any], **details: Unpack[SubmissionDetails]
    ) -> Submission:
        return await self._send(protocol.submit(slug, name, manifest, details))

    async def get_submission(self, submission: Submission | str) -> Submission:
        return await self._send(protocol.get_submission(submission))

    def submissions(self, **filters: str) -> AsyncIterator[Submission]:
        return self._pages(protocol.SUBMISSIONS, Submission.from_json, filters)

    async def withdraw(self, submission: Submission | str) -> Submission:
        return await self._send(protocol.withdraw(submission))

    async def _report_or_log(self, review: Review, claim_id: str, status: Status, result: Any) -> None:
        try:
            await self.report(review, claim_id, status, result)
        except SecondkeyError as error:
            protocol.log_unreported(review, error)

    async def _pages(self, path: str, item: Callable[[Any], T], query: dict[str, Any]) -> AsyncIterator[T]:
        while True:
            results, cursor = await self._send(protocol.page(path, item, query))
            for result in results:
                yield result
            if not cursor:
                return
            query = query | {"cursor": cursor}

    async def _send(self, request: protocol.Request[T]) -> T:
        attempts = protocol.Attempts(self._connection, request)
        while True:
            try:
                return protocol.read(request, await self._http.request(**request.http_options()))
            except (httpx.RequestError, protocol.Retry) as error:
                await asyncio.sleep(attempts.pause_after(error))
