"""The decorator that puts a function behind approval."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar, Unpack, cast, overload

from secondkey.async_client import AsyncClient
from secondkey.calls import Call, check_gateable, is_async
from secondkey.client import Client
from secondkey.errors import SecondkeyError, UnusableEdit
from secondkey.protocol import logger
from secondkey.review import Options, Review

F = TypeVar("F", bound=Callable[..., Any])

_options: ContextVar[Options | None] = ContextVar("secondkey.options", default=None)
_last_review: ContextVar[Review | None] = ContextVar("secondkey.last_review", default=None)


class Gate:
    """Takes the same settings as `Client`, and reads the environment at the first call.

    `on_message(review, text)` returns the reply to what a person writes on a waiting call.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        wait: float | None = None,
        retry_for: float = 120,
        on_message: Callable[[Review, str], Any] | None = None,
    ) -> None:
        self.on_message = on_message
        self._settings: dict[str, Any] = {"url": url, "key": key, "wait": wait, "retry_for": retry_for}

    @functools.cached_property
    def client(self) -> Client:
        return Client(**self._settings)

    @property
    def last_review(self) -> Review | None:
        """As it was decided, for this thread's or task's last call. `feedback` tells of an edit."""
        return _last_review.get()

    @contextmanager
    def using(self, **options: Unpack[Options]) -> Iterator[None]:
        """Add options, such as `run_id` or `reasoning`, to the gated calls made inside the block."""
        token = _options.set({**(_options.get() or {}), **options})
        try:
            yield
        finally:
            _options.reset(token)

    @overload
    def requires_approval(self, function: F, /) -> F: ...

    @overload
    def requires_approval(
        self, /, *, tool: str | None = None, unshown: Collection[str] = (), **options: Unpack[Options]
    ) -> Callable[[F], F]: ...

    def requires_approval(
        self,
        function: F | None = None,
        /,
        *,
        tool: str | None = None,
        unshown: Collection[str] = (),
        **options: Unpack[Options],
    ) -> Any:
        """Each call is proposed, and runs once, after approval, with the approved arguments.

        `unshown` names parameters, such as a database connection, that pass by the reviewer.
        """

        def decorate(function: F) -> F:
            check_gateable(function, unshown)
            gated = _Gated(self, function, tool or function.__name__, unshown, options)

            @functools.wraps(function)
            def call(*args: Any, **kwargs: Any) -> Any:
                return gated.call(args, kwargs)

            @functools.wraps(function)
            async def call_async(*args: Any, **kwargs: Any) -> Any:
                return await gated.call_async(args, kwargs)

            return cast(F, call_async if is_async(function) else call)

        return decorate(function) if function else decorate


@dataclass(frozen=True)
class _Gated:
    gate: Gate
    function: Callable[..., Any]
    tool: str
    unshown: Collection[str]
    defaults: Options

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        call, options, client = (
            Call(self.function, args, kwargs, self.unshown),
            self._options(),
            self.gate.client,
        )
        review = _announced(client.propose(self.tool, call.arguments, **options))
        try:
            if review.state == "pending":
                review = (
                    client.converse(review, reply) if (reply := self.gate.on_message) else client.wait(review)
                )
            approved = _approved(call, review)
        except BaseException as error:
            if reason := _reason_to_withdraw(review, options, error):
                with suppress(SecondkeyError), Client(**self._briefly()) as brief:
                    brief.cancel(review, reason)
            raise
        return client.execute(review, lambda _: self.function(*approved.args, **approved.kwargs))

    async def call_async(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        call, options = Call(self.function, args, kwargs, self.unshown), self._options()
        async with AsyncClient(**self.gate._settings) as client:
            review = _announced(await client.propose(self.tool, call.arguments, **options))
            try:
                if review.state == "pending":
                    reply = self.gate.on_message
                    review = await (client.converse(review, reply) if reply else client.wait(review))
                approved = _approved(call, review)
            except BaseException as error:
                if reason := _reason_to_withdraw(review, options, error):
                    with suppress(SecondkeyError):
                        async with AsyncClient(**self._briefly()) as brief:
                            await brief.cancel(review, reason)
                raise
            return await client.execute(review, lambda _: self.function(*approved.args, **approved.kwargs))

    def _options(self) -> Options:
        return {**self.defaults, **(_options.get() or {})}

    def _briefly(self) -> dict[str, Any]:
        return self.gate._settings | {"retry_for": 0}


def _announced(review: Review) -> Review:
    _last_review.set(review)
    if review.state == "pending":
        logger.info("%s is waiting for approval at %s", review.tool, review.url)
    return review


def _approved(call: Call, review: Review) -> inspect.BoundArguments:
    # An approved review never changes, so these are the arguments that the claim will confirm.
    _last_review.set(review)
    if review.raise_unless_approved().execution.by == "server":
        return call.signature.bind_partial()  # The function is only a stub, and is not called.
    return call.approved(review.data["arguments"])


def _reason_to_withdraw(review: Review, options: Options, error: BaseException) -> str | None:
    """Nobody should decide on a call that can no longer run. With its own key, the caller may come back."""
    if isinstance(error, UnusableEdit):
        return str(error)[:1000]
    if review.state == "pending" and not options.get("idempotency_key"):
        return "The agent stopped waiting."
    return None
