from typing import Any, Self

from django.db import models

from core import exactjson


class SavesChanges(models.Model):
    """`save()` leaves out the fields that have not changed, so a stale instance undoes nobody's write."""

    _normalised: dict[str, Any]

    class Meta:
        abstract = True

    def save(self, **options: Any) -> None:
        if options.get("update_fields") is None and hasattr(self, "_normalised") and not self._state.adding:
            self._prepare_related_fields_for_save("save")  # type: ignore[attr-defined]
            fields, now = self._meta.concrete_fields, self._values()
            changed = [
                name for name in now if name not in self._normalised or now[name] != self._normalised[name]
            ]
            options["update_fields"] = changed + [f.name for f in fields if getattr(f, "auto_now", False)]
        super().save(**options)
        self._remember(options.get("update_fields"))

    @classmethod
    def from_db(cls, db: Any, field_names: Any, values: Any) -> Self:
        row = super().from_db(db, field_names, values)
        row._remember(None)
        return row

    def refresh_from_db(self, using: Any = None, fields: Any = None, from_queryset: Any = None) -> None:
        super().refresh_from_db(using, fields, from_queryset)
        self._remember(fields)

    def _values(self) -> dict[str, Any]:
        """JSON is taken as text, which shows a change inside it, and tells true from 1."""
        held = vars(self)
        values = {f.attname: held[f.attname] for f in self._meta.concrete_fields if f.attname in held}
        return {name: exactjson.dumps(v) if isinstance(v, dict | list) else v for name, v in values.items()}

    def _remember(self, names: Any) -> None:
        now = self._values()
        if names is not None:
            now = {name: now[name] for name in now if name in names or name.removesuffix("_id") in names}
        self._normalised = getattr(self, "_normalised", {}) | now
