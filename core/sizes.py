"""How much text a row holds, asked of the database so that it need not be loaded."""

from functools import reduce
from operator import add
from typing import Any

from django.db.models import BigIntegerField, Func, QuerySet, Subquery
from django.db.models.functions import Coalesce


class Bytes(Func):
    template = "COALESCE(OCTET_LENGTH(%(expressions)s), 0)"
    output_field = BigIntegerField()

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        return self.as_sql(
            compiler, connection, template="COALESCE(LENGTH(CAST(%(expressions)s AS BLOB)), 0)"
        )


def size_of(*columns: str) -> Any:
    return reduce(add, map(Bytes, columns))


def total_size(rows: QuerySet[Any], size: Any) -> Coalesce:
    """For related rows, which `OuterRef` selects."""
    total = rows.order_by().values(total=Func(size, function="SUM", output_field=BigIntegerField()))
    return Coalesce(Subquery(total), 0, output_field=BigIntegerField())
