import re
from datetime import timedelta

UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
NAMES = {"d": "day", "h": "hour", "m": "minute", "s": "second"}
LONGEST = timedelta(days=3650)


def parse(value: object) -> timedelta:
    """Seconds, or a number with s, m, h or d."""
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhd]?)", str(value).strip().lower())
    duration = timedelta(seconds=float(match[1]) * UNITS[match[2] or "s"]) if match else timedelta()
    if not timedelta() < duration <= LONGEST:
        raise ValueError(f'"{value}" is not a duration of up to ten years, such as 90, 15m, 12h or 3d.')
    return duration


def in_words(duration: timedelta) -> str:
    """A duration in the largest unit of which it has at least two, rounded down: "90 minutes", "23 hours"."""
    seconds = max(int(duration.total_seconds()), 0)
    unit = next((unit for unit, size in UNITS.items() if seconds >= 2 * size), "s")
    count = seconds // UNITS[unit]
    return f"{count} {NAMES[unit]}{'' if count == 1 else 's'}"
