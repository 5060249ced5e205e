"""Makes a change inside a Row's JSON value an error. The product would not save it, and would not notice."""

from functools import cache

from core import exactjson
from core.db.rows import Row
from core.fields import ExactJSONField


def install():
    from_db, mark_stored, changed = Row.from_db.__func__, Row._mark_stored, Row._changed

    def reading(cls, db, names, values):
        _remember(row := from_db(cls, db, names, values), names)
        return row

    def storing(row, names):
        mark_stored(row, names)
        _remember(row, names)

    def saving(row):
        names = changed(row)
        for name, text in vars(row).get("_as_text", {}).items():
            if name not in names and exactjson.dumps(vars(row)[name]) != text:
                raise AssertionError(f"{row._meta.label}.{name} was changed in place. Assign a new value.")
        return names

    Row.from_db, Row._mark_stored, Row._changed = classmethod(reading), storing, saving


def _remember(row, names):
    held = vars(row)
    texts = {n: exactjson.dumps(held[n]) for n in _json_fields(type(row)) if n in names and n in held}
    row._as_text = held.get("_as_text", {}) | texts


@cache
def _json_fields(model):
    return [field.attname for field in model._meta.concrete_fields if isinstance(field, ExactJSONField)]
