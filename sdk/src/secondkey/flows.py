"""All that takes more than one request, written once for both clients.

A flow is a generator. It yields what it needs done, and `Client.run` or `AsyncClient.run` does that and sends
back the result, or throws in the error.
"""

import time
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from secondkey import failures, protocol
from secondkey.errors import APIError, SecondkeyError, Unavailable
from secondkey.review import Options, Review, Status
from secondkey.run import Run

T = TypeVar("T")


class Pause(NamedTuple):
    seconds: float


class Invoke(NamedTuple):
    """The caller's own code. AsyncClient awaits what it returns."""

    function: Callable[[], Any]


class Deadline(NamedTuple):
    """Gives the time at which a wait of so many seconds ends. None is the client's own `wait`."""

    seconds: float | None


Step = protocol.Request[Any] | Pause | Invoke | Deadline
Flow = Generator[Step, Any, T]


def send(request: protocol.Request[T]) -> Flow[T]:
    return (yield request)


def wait(review: Review | str, timeout: float | None = None, after: int | None = None) -> Flow[Review]:
    until = yield Deadline(timeout)
    while True:
        current: Review = yield protocol.get(review, until=until, after=after)
        if not protocol.is_waiting(current, until, after):
            return current
        yield Pause(0.1)


def converse(
    review: Review, reply: Callable[[Review, str], Any], timeout: float | None = None
) -> Flow[Review]:
    until, heard = (yield Deadline(timeout)), 0
    while review.state == "pending" and time.monotonic() < until:
        if len(review.messages) > heard and (text := protocol.unanswered(review)):
            answer = yield Invoke(lambda: reply(review, text))  # noqa: B023 (it is called at once)
            if answer:
                with suppress(APIError):  # It may have been decided meanwhile.
                    yield protocol.act(review, "messages", text=answer)
        heard = len(review.messages)
        review = yield from wait(review, until - time.monotonic(), review.revision)
    return review


def ask(question: str, response_schema: dict[str, Any] | None, options: Options) -> Flow[Any]:
    review = yield from wait((yield protocol.ask(question, response_schema, options)))
    return review.raise_unless_approved().answer


def execute(review: Review | str, action: Callable[[Review], Any]) -> Flow[Any]:
    current: Review = (yield protocol.get(review)) if isinstance(review, str) else review
    if current.execution.by == "server":
        return (yield from result(current))
    claim_id = protocol.new_id()
    claimed = yield from claim(current, claim_id)
    return (yield from perform(claimed, claim_id, lambda: action(claimed)))


def perform(claimed: Review, claim_id: str, action: Callable[[], Any]) -> Flow[Any]:
    try:
        outcome = yield Invoke(action)
    except GeneratorExit:
        raise
    except BaseException as error:
        yield from report_or_log(claimed, claim_id, *failures.report_of(error))
        raise
    yield from report_or_log(claimed, claim_id, "succeeded", outcome)
    return outcome


def claim(review: Review | str, claim_id: str) -> Flow[Review]:
    until = yield Deadline(None)
    while True:
        try:
            return protocol.held((yield protocol.act(review, "claim", claim_id=claim_id)))
        except APIError as error:
            if protocol.is_spent(error):
                break
            if error.code != "run_held" or time.monotonic() >= until:
                raise
        yield Pause(1)
    raise protocol.refusal((yield protocol.get(review)))


def result(review: Review, timeout: float | None = None) -> Flow[Any]:
    until = yield Deadline(timeout)
    while protocol.awaits_server(review, until):
        review = yield from wait(review, until - time.monotonic(), review.revision)
    return protocol.server_result(review)


def report(review: Review | str, claim_id: str, status: Status, outcome: Any) -> Flow[Review]:
    try:
        return (yield protocol.outcome(review, claim_id, status, outcome))
    except APIError as error:
        if error.status not in (400, 413) or outcome is None:
            raise
        return (yield protocol.outcome(review, claim_id, status, f"Not recorded: {error}"))


def report_or_log(review: Review, claim_id: str, status: Status, outcome: Any) -> Flow[None]:
    # Raising here would tell the caller that the action failed, and invite a second one.
    try:
        yield from report(review, claim_id, status, outcome)
    except SecondkeyError as error:
        protocol.log_unreported(review, error)


def withdraw(review: Review, reason: str) -> Flow[None]:
    """One try, for a caller on its way out."""
    with suppress(SecondkeyError):
        yield replace(protocol.act(review, "cancel", reason=reason[:1000]), retry_for=0)


def listed(**filters: str) -> Flow[list[Review]]:
    reviews: list[Review] = []
    while True:
        page, cursor = yield protocol.page("/reviews", Review.from_json, filters)
        reviews += page
        if not cursor:
            return reviews
        filters = filters | {"cursor": cursor}


def start_run(request: protocol.Request[Run], seconds: float) -> Flow[Run]:
    if not seconds:
        return (yield request)
    until = yield Deadline(seconds)
    run: Run = yield replace(request, wait_until=until)
    # One request may not cover the whole wait, and an older server answers at once.
    if run.state == "running" and time.monotonic() < until:
        with suppress(Unavailable):  # The run has started. An error would invite a second start.
            return (yield from wait_for_run(run, until - time.monotonic(), through_pauses=False))
    return run


def wait_for_run(run: Run | str, timeout: float | None, through_pauses: bool) -> Flow[Run]:
    until, after = (yield Deadline(timeout)), None
    while True:
        current: Run = yield protocol.get_run(run, until=until, after=after)
        is_paused = current.state != "running"
        if current.has_ended or (is_paused and not through_pauses) or time.monotonic() >= until:
            return current
        after = current.revision if is_paused else None
        yield Pause(0.1)
