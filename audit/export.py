"""The audit trail as JSON Lines or CSV, a line at a time."""

import csv
import io
from collections.abc import Iterable, Iterator

from django.db.models import QuerySet

from audit.models import Event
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
FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def lines(events: QuerySet[Event], format: str) -> Iterator[str]:
    if format == "csv":
        yield "\ufeff" + _csv_line(COLUMNS)  # Without the mark, Excel misreads UTF-8.
    for values in events.order_by("pk").values_list(*COLUMNS).iterator(1000):
        row = dict(zip(COLUMNS, values, strict=True))
        row["created_at"] = row["created_at"].isoformat()
        yield _csv_line(map(as_text, row.values())) if format == "csv" else exactjson.dumps(row) + "\n"


def _csv_line(cells: Iterable[str]) -> str:
    # An apostrophe keeps a spreadsheet from running the cell as a formula.
    safe = [f"'{cell}" if cell.lstrip().startswith(FORMULA_STARTS) else cell for cell in cells]
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(safe)
    return line.getvalue()
