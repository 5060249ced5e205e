"""The times that a cron expression names. On the days when clocks change, cronsim does as Debian's cron."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from django.utils import timezone

from core.errors import Invalid, suggest

EXAMPLE = 'Give minute, hour, day, month and weekday: "0 9 * * MON-FRI" is 9:00 on weekdays.'


def check(cron: str, zone: str) -> None:
    if zone not in (zones := available_timezones() - {"localtime"}):
        raise Invalid.at("timezone", f'There is no time zone "{zone}". {suggest(zone, zones)}')
    try:
        if len(cron.split()) != 5:
            raise CronSimError("Wrong number of fields")
        if next_after(cron, zone, timezone.now()) is None:
            raise CronSimError("That time never comes")
    except CronSimError as error:
        raise Invalid.at("cron", f"{error}. {EXAMPLE}") from None


def next_after(cron: str, zone: str, moment: datetime) -> datetime | None:
    return next(_after(cron, zone, moment), None)


def latest(cron: str, zone: str, *, first: datetime, now: datetime) -> datetime:
    """The last of its times from `first` to `now`. It looks ever further back, as an outage can be long."""
    reach = timedelta(minutes=1)
    while True:
        found = first
        for time in _after(cron, zone, max(first, now - reach)):
            if time > now:
                break
            found = time
        if found > first or now - reach <= first:
            return found
        reach *= 16


def in_words(cron: str) -> str:
    return CronSim(cron, timezone.now()).explain()


def _after(cron: str, zone: str, moment: datetime) -> Iterator[datetime]:
    times = (time.astimezone(UTC) for time in CronSim(cron, moment.astimezone(ZoneInfo(zone))))
    # From inside a repeated hour, cronsim first gives that hour's earlier pass.
    return (time for time in times if time > moment)
