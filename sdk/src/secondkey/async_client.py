import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Self, TypeVar, Unpack

import httpx

from secondkey import flows, protocol
from secondkey.attachment import Attachment, Content
from secondkey.review import Options, Review, Status
from secondkey.run import Run, Signal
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
        return await self.run(flows.wait(review, timeout, after))

    async def converse(
        self, review: Review, reply: Callable[[Review, str], Any], timeout: float | None = None
    ) -> Review:
        return await self.run(flows.converse(review, reply, timeout))

    async def ask(
        self, question: str, response_schema: dict[str, Any] | None = None, **options: Unpack[Options]
    ) -> Any:
        return await self.run(flows.ask(question, response_schema, options))

    async def execute(self, review: Review | str, action: Callable[[Review], Awaitable[T] | T]) -> T:
        return await self.run(flows.execute(review, action))

    async def claim(self, review: Review | str, claim_id: str) -> Review:
        return await self.run(flows.claim(review, claim_id))

    async def result(self, review: Review) -> Any:
        return await self.run(flows.result(review))

    async def report(self, review: Review | str, claim_id: str, status: Status, result: Any = None) -> Review:
        return await self.run(flows.report(review, claim_id, status, result))

    async def cancel(self, review: Review | str, reason: str | None = None) -> Review:
        return await self._send(protocol.act(review, "cancel", reason=reason))

    async def message(self, review: Review | str, text: str) -> Review:
        return await self._send(protocol.act(review, "messages", text=text))

    async def decide(self, review: Review, decision: str, *, wait: float = 0, **details: Any) -> Review:
        return await self._send(protocol.decide(review, decision, details, wait))

    def reviews(self, **filters: str) -> AsyncIterator[Review]:
        return self._pages("/reviews", Review.from_json, filters)

    def events(self, review: Review | str) -> AsyncIterator[dict[str, Any]]:
        return self._pages(protocol.events_path(review), dict, {})

    async def upload(self, content: Content, name: str | None = None) -> Attachment:
        return await self._send(await asyncio.to_thread(protocol.upload, content, name))

    async def download(self, attachment: Attachment | str) -> bytes:
        return await self._send(protocol.download(attachment))

    async def start_run(
        self,
        workflow: str,
        input: dict[str, Any],
        *,
        on_behalf_of: str | None = None,
        idempotency_key: str | None = None,
        callback_url: str | None = None,
        wait: float = 0,
    ) -> Run:
        request = protocol.start_run(workflow, input, on_behalf_of, idempotency_key, callback_url)
        return await self.run(flows.start_run(request, wait))

    async def get_run(self, run: Run | str) -> Run:
        return await self._send(protocol.get_run(run))

    async def wait_for_run(
        self, run: Run | str, timeout: float | None = None, *, through_pauses: bool = True
    ) -> Run:
        return await self.run(flows.wait_for_run(run, timeout, through_pauses))

    async def cancel_run(self, run: Run | str, reason: str | None = None) -> Run:
        return await self._send(protocol.cancel_run(run, reason))

    async def send_signal(
        self, run: Run | str, name: str, data: Any = None, *, idempotency_key: str | None = None
    ) -> Signal:
        return await self._send(protocol.send_signal(run, name, data, idempotency_key))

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

    async def run(self, flow: flows.Flow[T], *, retry_for: float | None = None) -> T:
        resume: Callable[[Any], flows.Step] = flow.send
        value: Any = None
        while True:
            try:
                step = resume(value)
            except StopIteration as end:
                return end.value
            try:
                resume, value = flow.send, await self._take(step, retry_for)
            except BaseException as error:
                resume, value = flow.throw, error

    async def _take(self, step: flows.Step, retry_for: float | None) -> Any:
        match step:
            case flows.Deadline(seconds):
                return self._connection.deadline(seconds)
            case flows.Pause(seconds):
                return await asyncio.sleep(seconds)
            case flows.Invoke(function):
                result = function()
                return await result if inspect.isawaitable(result) else result
        return await self._send(step, retry_for)

    async def _pages(self, path: str, item: Callable[[Any], T], query: dict[str, Any]) -> AsyncIterator[T]:
        while True:
            results, cursor = await self._send(protocol.page(path, item, query))
            for result in results:
                yield result
            if not cursor:
                return
            query = query | {"cursor": cursor}

    async def _send(self, request: protocol.Request[T], retry_for: float | None = None) -> T:
        if protocol.stand_in:
            return protocol.read(request, protocol.stand_in(request))
        attempts = protocol.Attempts(self._connection, request, retry_for)
        while True:
            try:
                return protocol.read(request, await self._http.request(**request.http_options()))
            except (httpx.RequestError, protocol.Retry) as error:
                await asyncio.sleep(attempts.pause_after(error))
