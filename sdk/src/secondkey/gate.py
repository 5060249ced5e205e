"""The decorator that puts a function behind approval."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar, Unpack, cast, overload

from secondkey import flows, observed_calls, proposing, protocol
from secondkey.async_client import AsyncClient
from secondkey.calls import Call, check_gateable, is_async
from secondkey.client import Client
from secondkey.errors import APIError, UnusableEdit
from secondkey.observing import Observer, checked_flag
from secondkey.review import Options, Review
from secondkey.signatures import Signature

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

_options: ContextVar[Options | None] = ContextVar("secondkey.options", default=None)
_last_review: ContextVar[Review | None] = ContextVar("secondkey.last_review", default=None)


class Gate:
    """Takes the same settings as `Client`, and reads the environment at the first call.

    `on_message(review, text)` returns the reply to what a person writes on a waiting call.
    With `observe=True`, each call runs at once, and `observer` reports it in the background.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        wait: float | None = None,
        retry_for: float = 120,
        on_message: Callable[[Review, str], Any] | None = None,
        observe: bool = False,
    ) -> None:
        self.on_message = on_message
        self.observes, self.observer = checked_flag(observe), Observer(url, key)
        self._client: Client | None = None
        self._settings: dict[str, Any] = {"url": url, "key": key, "wait": wait, "retry_for": retry_for}

    @property
    def client(self) -> Client:
        if protocol.stand_in:
            return Client(**self._settings)  # Not kept, since it may have no key.
        self._client = self._client or Client(**self._settings)
        return self._client

    async def run_async(self, flow: flows.Flow[T]) -> T:
        """With a client of its own, since one belongs to its event loop."""
        async with AsyncClient(**self._settings) as client:
            return await client.run(flow)

    @property
    def options(self) -> Options:
        """Those of the `using` blocks around this call."""
        return _options.get() or {}

    @property
    def last_review(self) -> Review | None:
        """As it was decided, for this thread's or task's last call. `feedback` tells of an edit."""
        return _last_review.get()

    @contextmanager
    def using(self, **options: Unpack[Options]) -> Iterator[None]:
        """Add options, such as `run_id` or `reasoning`, to the gated calls made inside the block."""
        token = _options.set({**self.options, **options})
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

        `unshown` names parameters, such as a database connection, that the reviewer does not see.
        """

        def decorate(function: F) -> F:
            check_gateable(function, unshown)
            gated = _Gated(self, function, tool or function.__name__, unshown, options)

            @functools.wraps(function)
            def call(*args: Any, **kwargs: Any) -> Any:
                if gated.observe(args, kwargs):
                    return function(*args, **kwargs)
                return self.client.run(gated.flow(args, kwargs))

            @functools.wraps(function)
            async def call_async(*args: Any, **kwargs: Any) -> Any:
                if gated.observe(args, kwargs):
                    return await function(*args, **kwargs)
                return await self.run_async(gated.flow(args, kwargs))

            return cast(F, call_async if is_async(function) else call)

        return decorate(function) if function else decorate


@dataclass(frozen=True)
class _Gated:
    gate: Gate
    function: Callable[..., Any]
    tool: str
    unshown: Collection[str]
    defaults: Options

    @functools.cached_property
    def signature(self) -> Signature:
        """Read at the first call, when the names in its annotations all exist."""
        return Signature(self.function)

    @functools.cached_property
    def is_stub(self) -> bool:
        return observed_calls.is_stub(self.function)

    def observe(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Report the call, unless it must be proposed. Return whether it may run at once."""
        observer = self.gate.observer
        if not self.gate.observes or self.is_stub or self.tool in observer.server_tools:
            return False
        _last_review.set(None)
        try:
            arguments = observed_calls.arguments_of(self.signature, args, kwargs, self.unshown)
        except Exception as error:
            observer.drop(1, f"The arguments of {self.tool} could not be read: {type(error).__name__}.")
        else:
            observer.record(self.tool, arguments, {**self.defaults, **self.gate.options})
        return True

    def flow(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> flows.Flow[Any]:
        call, reply = Call(self.signature, args, kwargs, self.unshown), self.gate.on_message
        options: Options = {**self.defaults, **self.gate.options}
        for file, content in call.files.contents.items():
            uploaded = yield protocol.upload(content, file.file)
            options["attachments"] = [*options.get("attachments", []), uploaded]
        review = yield from self._propose(call, options)
        _last_review.set(review)
        try:
            if review.state == "pending":
                review = yield from flows.converse(review, reply) if reply else flows.wait(review)
            approved = _approved(call, review)
        except GeneratorExit:
            raise
        except BaseException as error:
            if reason := _reason_to_withdraw(review, options, error):
                yield from flows.withdraw(review, reason)
            raise
        return (yield from flows.execute(review, lambda _: self.function(*approved.args, **approved.kwargs)))

    def _propose(self, call: Call, options: Options) -> flows.Flow[Review]:
        shown = call.arguments.shown
        try:
            if "edit_schema" in options or not (schema := call.edit_schema()):
                return protocol.announced((yield protocol.propose(self.tool, shown, options)))
            return (yield from proposing.propose(self.tool, shown, {**options, "edit_schema": schema}))
        except APIError as error:
            earlier = yield from proposing.holder_of_key(error, options)
            is_same_request = (earlier.data["kind"], earlier.tool) == ("action", self.tool)
            is_same_request &= proposing.has_requester(earlier, options)
            is_same_request &= _has_same_files(earlier, options)
            if is_same_request and call.rejoin(earlier.data["original_arguments"]):
                return earlier
            raise


def _has_same_files(review: Review, options: Options) -> bool:
    """An id alone does not say what is in a file, so there it must be the same upload."""
    given, earlier = options.get("attachments", []), review.attachments
    return len(given) == len(earlier) and all(
        new == old.id if isinstance(new, str) else new.sha256 == old.sha256
        for new, old in zip(given, earlier, strict=True)
    )


def _approved(call: Call, review: Review) -> inspect.BoundArguments:
    # An approved review never changes, so these are the arguments that the claim will confirm.
    _last_review.set(review)
    if review.raise_unless_approved().execution.by == "server":
        return call.signature.signature.bind_partial()  # The function is only a stub, and is not called.
    return call.approved(review.data["arguments"])


def _reason_to_withdraw(review: Review, options: Options, error: BaseException) -> str | None:
    """Nobody should decide on a call that can no longer run. With its own key, the caller may come back."""
    if isinstance(error, UnusableEdit):
        return str(error)
    if review.state == "pending" and not options.get("idempotency_key"):
        return "The agent stopped waiting."
    return None
