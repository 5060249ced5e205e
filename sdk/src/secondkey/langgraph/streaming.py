"""Carrying out a thread's flow while the graph's chunks go to the caller."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterator
from contextlib import aclosing, suppress
from contextvars import Context, copy_context
from typing import Any

from secondkey import flows
from secondkey.client import Client
from secondkey.flows import Flow

_END = object()


class Abandoned(Exception):
    """The caller closed the stream. Unlike GeneratorExit, this lets the flow report its outcomes."""


def chunks(flow: Flow[Any], client: Client) -> Iterator[Any]:
    """As `Client.run`, but a step whose result is a generator is read to its end."""
    context = copy_context()  # The flow's context variables must not reach the caller between chunks.
    resume: Callable[[Any], flows.Step] = flow.send
    value: Any = None
    while True:
        try:
            step = context.run(resume, value)
        except (StopIteration, Abandoned):
            return
        try:
            resume, value = flow.send, context.run(client.run, _only(step))
            if isinstance(value, Generator):
                yield from _read(value, context)
                value = None
        except GeneratorExit:
            resume, value = flow.throw, Abandoned("The caller closed the stream.")
        except BaseException as error:
            resume, value = flow.throw, error


def _only(step: flows.Step) -> Flow[Any]:
    return (yield step)


def _read(stream: Generator[Any, None, None], context: Context) -> Generator[Any, None, None]:
    try:
        while (chunk := context.run(next, stream, _END)) is not _END:
            yield chunk
    finally:
        context.run(stream.close)


async def async_chunks(
    astream: Callable[..., Any], drive: Callable[[Callable[..., Any]], Awaitable[Any]]
) -> AsyncIterator[Any]:
    """`drive` gets a function that runs the graph. The graph waits while the caller has a chunk."""
    queue = asyncio.Queue[Any]()

    async def run_graph(*args: Any, **kwargs: Any) -> None:
        async with aclosing(astream(*args, **kwargs)) as stream:
            async for chunk in stream:
                queue.put_nowait(chunk)
                await queue.join()

    task = asyncio.ensure_future(drive(run_graph))
    task.add_done_callback(lambda _: queue.put_nowait(_END))
    try:
        while (chunk := await queue.get()) is not _END:
            yield chunk
            queue.task_done()
        task.result()
    finally:
        if task.cancel():
            with suppress(asyncio.CancelledError):
                await task
