from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from django.utils import timezone

from core import durations, exactjson, placeholders
from core.errors import Fault, Invalid
from workflows.language.graph import Graph, Spec
from workflows.steps import gate
from workflows.steps.base import NAME, SECONDS, Known, StepType, Values, Wait, unknown

LONGEST = timedelta(seconds=int(str(SECONDS["maximum"])))
WAITS_FOR = ["seconds", "until", "signal"]
WITH_A_SIGNAL = ["timeout_seconds", "on_timeout", "senders"]
SENDERS = {"agents": "agent", "users": "user", "roles": "role"}


class WaitStep(StepType):
    properties = {
        "seconds": {
            "type": ["number", "string"],
            "minimum": 0,
            "maximum": SECONDS["maximum"],
            "description": "A number, or one placeholder that gives one.",
        },
        "until": {"type": "string", "description": "A time such as 2030-01-31T09:00:00+01:00."},
        "signal": NAME,
        "timeout_seconds": SECONDS,
        "on_timeout": {
            "anyOf": [{"const": "expire"}, gate.TIMEOUT_BRANCH],
            "description": 'expire, or {"step": ID}.',
        },
        "senders": {
            "type": "object",
            "additionalProperties": False,
            "properties": {kind: {"type": "array", "items": {"type": "string"}} for kind in SENDERS},
            "description": "Who may send the signal. Default: the workflow's owner and administrators.",
        },
    }
    templated = ["seconds", "until"]
    waits = True

    def check(self, spec: Spec, graph: Graph, known: Known) -> Iterator[Fault]:
        if sum(key in spec for key in WAITS_FOR) != 1:
            yield Fault("", "A wait needs exactly one of seconds, until and signal.", "Give one.")
        for key in () if "signal" in spec else WITH_A_SIGNAL:
            if key in spec:
                yield Fault(key, "This goes with signal.", "Remove it.")
        if "on_timeout" in spec and "timeout_seconds" not in spec:
            yield Fault("on_timeout", "Nothing says when it times out.", "Add timeout_seconds.")
        if "senders" in spec and not any(spec["senders"].values()):
            yield Fault("senders", "Nobody could send the signal.", "Name someone, or remove it.")
        names = {**known.senders, "roles": known.roles}
        for kind, listed in spec.get("senders", {}).items():
            for name in listed:
                yield from unknown(f"senders.{kind}", SENDERS[kind], name, names[kind])
        for key, read in [("seconds", _after), ("until", _at)]:
            if key in spec and "{{" not in str(spec[key]):
                try:
                    read(spec[key])
                except Invalid as error:
                    yield Fault(key, error.detail)

    def signal(self, spec: Spec) -> str | None:
        return spec.get("signal")

    def takes_feedback(self, spec: Spec) -> bool:
        return False

    def describe(self, spec: Spec) -> str:
        if "signal" in spec:
            return f"waits for the signal {spec['signal']}"
        if "until" in spec:
            return f"waits until {spec['until']}"
        if isinstance(spec["seconds"], str):
            return f"waits {spec['seconds']} seconds"
        return f"waits {durations.in_words(timedelta(seconds=float(spec['seconds'])))}"

    def begin(self, spec: Spec, values: Values) -> Wait:
        if "until" in spec:
            return Wait(_at(placeholders.render(spec["until"], values)))
        seconds = spec.get("seconds", spec.get("timeout_seconds"))
        return Wait(None if seconds is None else _after(placeholders.render(seconds, values)))


def _after(seconds: Any) -> datetime:
    if not (exactjson.is_number(seconds) and 0 <= seconds <= LONGEST.total_seconds()):
        raise Invalid(f"A wait's seconds must be a number from 0 to {LONGEST.total_seconds():,.0f}.")
    return timezone.now() + timedelta(seconds=float(seconds))


def _at(text: Any) -> datetime:
    """A time with no offset is in UTC."""
    try:
        moment = datetime.fromisoformat(text)
        moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (TypeError, ValueError, OverflowError):
        raise Invalid("A wait's until must be a time such as 2030-01-31T09:00:00+01:00.") from None
    if moment > timezone.now() + LONGEST:
        raise Invalid("A wait can last at most ten years.")
    return moment
