"""What the adapters share: opening a review for a call, and turning its decision into a ruling."""

import hashlib
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, Unpack

import simplejson

from secondkey import flows, proposing, protocol, transcripts, values
from secondkey.errors import AlreadyClaimed, APIError, NotApproved, ToolFailed, UnusableEdit
from secondkey.flows import Flow
from secondkey.gate import Gate
from secondkey.observing import checked_flag
from secondkey.review import Options, Review
from secondkey.transcripts import Said

T = TypeVar("T")

SERVER_CALL_SECONDS = 300  # Longer than all the server's attempts at one call.


@dataclass(frozen=True)
class Ruling:
    """Only with a `claim_id` may the call run, and then with `review.arguments`."""

    review: Review | None
    message: str  # For the model: why the call does not run, or what a person changed in it.
    claim_id: str = ""
    has_result: bool = False  # It ran before, or on the server, and succeeded.
    input: dict[str, Any] | None = None  # The approved arguments as a model would send them, if that differs.


# A call that the server refused even to review has its ruling from the start.
Case = Review | Ruling


class Adapter:
    """`wait` is the most seconds to wait for people; with 0 the run pauses, and can be resumed later.

    `gate` gives the server, the key and `on_message`, and `options` go with each proposal.
    `transcript=N` sends the last N messages with each.
    With `observe=True`, or a gate that observes, it reports each tool that runs, and answers no pause.
    """

    def __init__(
        self,
        gate: Gate | None = None,
        *,
        wait: float | None = None,
        observe: bool = False,
        **options: Unpack[Options],
    ) -> None:
        self.gate, self.wait, self.options = gate or Gate(), wait, options
        self.observes = checked_flag(observe) or self.gate.observes

    def report(self, tool: str, arguments: dict[str, Any], **own: Unpack[Options]) -> None:
        """For a call that runs without asking."""
        self.gate.observer.record(tool, arguments, self.options_with(**own))

    def options_with(self, conversation: Iterable[Said] = (), /, **own: Unpack[Options]) -> Options:
        fixed: Options = {name: own[name] for name in ("idempotency_key", "run_id") if name in own}  # type: ignore[assignment]
        options: Options = {**own, **self.options, **self.gate.options, **fixed}
        if isinstance(count := options.get("transcript"), int):
            del options["transcript"]
            if messages := transcripts.last(count, conversation):
                options["transcript"] = messages
        if isinstance(own.get("checkpoint"), dict) and options["checkpoint"] is not own["checkpoint"]:
            # The adapter needs its own notes in order to resume safely, so they join the caller's.
            theirs = options["checkpoint"]
            options["checkpoint"] = (theirs if isinstance(theirs, dict) else {"own": theirs}) | own[
                "checkpoint"
            ]
        return {**options, "editable": False} if own.get("editable") is False else options

    def decided(self, cases: Sequence[Case]) -> Flow[list[Case]]:
        """The same cases, once all are decided or the wait is over."""
        until, current = (yield flows.Deadline(self.wait)), list(cases)
        for index, case in enumerate(cases):
            if isinstance(case, Review) and case.state == "pending":
                left, reply = until - time.monotonic(), self.gate.on_message
                flow = flows.converse(case, reply, left) if reply and left > 0 else flows.wait(case, left)
                current[index] = yield from flow
        return current


def key_for(adapter: str, *parts: Any) -> str:
    """The same for the same parts in any process, whatever the order of their keys."""
    text = simplejson.dumps(values.to_json(parts, "call", lenient=True), sort_keys=True)
    return f"{adapter}:{hashlib.sha256(text.encode()).hexdigest()}"


def is_pending(case: Case) -> bool:
    return isinstance(case, Review) and case.state == "pending"


def propose(tool: str, arguments: dict[str, Any], options: Options) -> Flow[Case]:
    try:
        return (yield from proposing.propose(tool, arguments, options))
    except APIError as error:
        if error.status not in (400, 413) or error.code == "unknown_host":
            raise
        return Ruling(None, f"The call to {tool} was refused, and did not run. {error.problem['detail']}")


def open_case(tool: str, arguments: dict[str, Any], options: Options) -> Flow[Case]:
    """For a paused call, which its key identifies. If it has a review, that one stands.

    It may read differently now: a default was generated anew, an older SDK proposed it, or the run is
    being resumed on behalf of someone else.
    """
    try:
        return (yield from propose(tool, arguments, options))
    except APIError as error:
        earlier = yield from proposing.holder_of_key(error, options)
        if earlier.tool != tool:
            raise
        return earlier


def open_question(question: str, schema: dict[str, Any] | None, options: Options) -> Flow[Case]:
    try:
        return protocol.announced((yield protocol.ask(question, schema, options)))
    except APIError as error:
        return (yield from proposing.holder_of_key(error, options))


def invalid_call(tool: str, fault: str, options: Options) -> Flow[Case]:
    """Nobody is asked about arguments that the tool would refuse, unless an older SDK has asked already."""
    earlier = yield from proposing.find(options["idempotency_key"])
    return earlier or Ruling(None, f"The call to {tool} has invalid arguments, and did not run. {fault}")


def with_defaults(arguments: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    """For a tool that is known only by its JSON Schema."""
    filled = dict(arguments)
    for name, about in schema.get("properties", {}).items():
        if isinstance(about, dict) and "default" in about:
            # A null default beside a single type only says that the argument is optional.
            is_real = about["default"] is not None or not isinstance(about.get("type"), str)
            if is_real:
                filled.setdefault(name, about["default"])
    return filled


def notes_on(review: Review) -> dict[str, Any]:
    """What the adapter wrote in the review's checkpoint."""
    return review.checkpoint if isinstance(review.checkpoint, dict) else {}


def shows_validated(review: Review) -> bool:
    """If not, its arguments are the model's own input, which the framework has yet to validate."""
    return notes_on(review).get("validated") is True


def prepare_and_rule(case: Case, prepare: Callable[[Review], T]) -> Flow[tuple[Ruling, T | None]]:
    """`rule`, after `prepare` has made a call of the approved arguments. If it cannot, nothing is claimed."""
    prepared = None
    if isinstance(case, Review) and case.state == "approved" and case.execution.by == "agent":
        try:
            prepared = prepare(case)
        except UnusableEdit as error:
            if case.execution.state != "unclaimed":
                return spent(case), None
            yield from flows.withdraw(case, str(error))
            return Ruling(case, f"The call to {case.tool} did not run. {error}"), None
    elif isinstance(case, Review) and case.state == "pending":
        return spent(case), None
    return (yield from rule(case)), prepared


def rule(case: Case) -> Flow[Ruling]:
    """Claims an approval. Call this only just before the call would run."""
    if isinstance(case, Ruling):
        return case
    try:
        if case.raise_unless_approved().execution.by == "server":
            result = yield from flows.result(case, SERVER_CALL_SECONDS)
            said = f"{_note_on_edit(case)} The call to {case.tool} succeeded. Its result: {_text(result)}"
            return Ruling((yield protocol.get(case)), said.strip(), has_result=True)
        claim_id = protocol.new_id()
        claimed = yield from flows.claim(case, claim_id)
    except AlreadyClaimed as error:
        return spent(error.review)
    except (NotApproved, ToolFailed) as error:
        return Ruling(error.review, str(error))
    return Ruling(claimed, _note_on_edit(claimed), claim_id)


def spent(review: Review) -> Ruling:
    """For a call whose review gives it no right to run now."""
    if review.state != "approved" or review.execution.state in ("unclaimed", "void"):
        return Ruling(review, review.feedback.message)
    said = f"{AlreadyClaimed(review)} Do not repeat it. {_note_on_edit(review)}".strip()
    if review.execution.state != "succeeded":
        return Ruling(review, said)
    return Ruling(review, f"{said} Its result: {_text(review.execution.result)}", has_result=True)


def _note_on_edit(review: Review) -> str:
    return review.feedback.message if review.was_edited else ""


def _text(value: Any) -> str:
    return value if isinstance(value, str) else values.dumps(value)
