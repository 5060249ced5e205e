from typing import Any, Self

from django.db import models


class SavesChanges(models.Model):
    """`save()` writes only the fields that were assigned since the row was read, and so no old payload.

    To change a JSON value, assign a new one: a change inside it goes unseen.
    """

    _stored: dict[str, Any] | None = None

    class Meta:
        abstract = True

    def save(self, **options: Any) -> None:
        if self._stored is not None and not options:
            options["update_fields"] = [
                name
                for name, value in self._loaded().items()
                if name not in self._stored or value is not self._stored[name]
            ]
        super().save(**options)
        self._note(options.get("update_fields"))

    @classmethod
    def from_db(cls, db: Any, field_names: Any, values: Any) -> Self:
        row = super().from_db(db, field_names, values)
        row._stored = dict(zip(field_names, values, strict=True))
        return row

    def refresh_from_db(self, using: Any = None, fields: Any = None, from_queryset: Any = None) -> None:
        super().refresh_from_db(using, fields, from_queryset)
        self._note(fields)

    def _loaded(self) -> dict[str, Any]:
        held = vars(self)
        names = (field.attname for field in self._meta.concrete_fields if not field.primary_key)
        return {name: held[name] for name in names if name in held}

    def _note(self, names: Any) -> None:
        now = self._loaded()
        if names is not None:
            fields: list[Any] = [self._meta.get_field(name) for name in names]
            now = {field.attname: now[field.attname] for field in fields if field.attname in now}
        self._stored = (self._stored or {}) | now
