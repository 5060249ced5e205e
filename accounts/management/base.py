from django.core.management import CommandError
from django.db import connection

from core.configuration import M, find
from core.errors import Invalid


def named(model: type[M], name: str, *, key: str = "name", or_inactive: bool = False) -> M:
    """The active person or agent that a command's argument names."""
    if model._meta.db_table not in connection.introspection.table_names():
        raise CommandError('The database is empty. Run "secondkey apply FILE" or "secondkey serve" first.')
    try:
        found = find(model, name, "", key=key)
    except Invalid as error:
        raise CommandError(error.detail) from None
    if not (or_inactive or found.is_active):  # type: ignore[attr-defined]
        raise CommandError(f"{found} is deactivated.")
    return found
