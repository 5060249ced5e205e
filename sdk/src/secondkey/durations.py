"""A timedelta as an ISO 8601 duration, such as P2DT1H30M."""

import re
from datetime import timedelta

UNITS = ("weeks", "days", "hours", "minutes", "seconds")
PATTERN = r"^(-)?P(?:([0-9]+)W)?(?:([0-9]+)D)?(?:T(?:([0-9]+)H)?(?:([0-9]+)M)?(?:([0-9]+(?:\.[0-9]+)?)S)?)?$"


def to_text(duration: timedelta) -> str:
    length = abs(duration)
    minutes, seconds = divmod(length.seconds, 60)
    hours, minutes = divmod(minutes, 60)
    fraction = f"{seconds}.{length.microseconds:06}".rstrip("0").rstrip(".")
    parts = {"H": str(hours), "M": str(minutes), "S": fraction}
    time = "".join(number + unit for unit, number in parts.items() if number != "0")
    text = (f"{length.days}D" if length.days else "") + (f"T{time}" if time else "")
    return f"{'-' if duration < timedelta(0) else ''}P{text or 'T0S'}"


def from_text(text: str) -> timedelta:
    match = re.fullmatch(PATTERN, text)
    if not match or not any(match.groups()[1:]):
        raise ValueError(f"{text!r} is not a duration such as P2DT1H30M")
    sign, *numbers = match.groups()
    length = timedelta(**{unit: float(number or 0) for unit, number in zip(UNITS, numbers, strict=True)})
    return -length if sign else length
