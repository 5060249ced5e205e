"""The audit trail as JSON Lines or CSV, a line at a time."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any

from django.db.models import Max, Min, QuerySet

from audit import chain
from audit.models import Event, Link
from core import exactjson
from core.display import as_text

COLUMNS = [
    "id",
    "created_at",
    "type",
    "subject_type",
    "subject_id",
    "actor_kind",
    "actor_id",
    "actor_name",
    "data",
]
MEDIA_TYPES = {"jsonl": "application/jsonl", "csv": "text/csv; charset=utf-8"}
# JSON allows these in a string, but some programs end a line at them.
LINE_BREAKS = re.compile("[\x85\u2028\u2029]")
FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def lines(events: QuerySet[Event], format: str) -> Iterator[str]:
    if format == "csv":
        yield "\ufeff" + _csv_line(COLUMNS)  # Without the mark, Excel misreads UTF-8.
    for event in events.order_by("pk").iterator(1000):
        row = {column: getattr(event, column) for column in COLUMNS}
        row |= {"created_at": event.created_at.isoformat(), "data": event.details}
        yield _csv_line(map(as_text, row.values())) if format == "csv" else json_line(row)


def chain_lines(events: QuerySet[Event]) -> Iterator[str]:
    """Every link from the first of these events to the last, for an outsider to check. No free text."""
    ends = Link.objects.filter(event_id__in=events.values("pk")).aggregate(Min("position"), Max("position"))
    position, last = (end or 0 for end in ends.values())
    while links := list(Link.objects.filter(position__range=(position, last))[: chain.BATCH]):
        yield from map(json_line, chain.proofs(links).values())
        position = links[-1].position + 1


def json_line(value: Any) -> str:
    return LINE_BREAKS.sub(lambda found: f"\\u{ord(found[0]):04x}", exactjson.dumps(value)) + "\n"


def _csv_line(cells: Iterable[str]) -> str:
    # An apostrophe keeps a spreadsheet from running the cell as a formula.
    safe = [f"'{cell}" if cell.lstrip().startswith(FORMULA_STARTS) else cell for cell in cells]
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(safe)
    return line.getvalue()
