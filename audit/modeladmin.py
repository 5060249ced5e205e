from typing import Any

from django.db import models
from django.http import HttpRequest
from unfold.widgets import UnfoldAdminTextareaWidget

from audit import trail
from core.pages import BaseAdmin


class AuditedAdmin(BaseAdmin):
    """Records each save, as `secondkey apply` does.

    Rows are deactivated, not deleted, because history refers to them.
    """

    formfield_overrides = {models.TextField: {"widget": UnfoldAdminTextareaWidget({"rows": 2})}}

    save_with: Any = staticmethod(trail.save)

    def save_model(self, request: Any, obj: Any, form: Any, change: bool) -> None:
        related = {f.name: form.cleaned_data[f.name] for f in obj._meta.many_to_many if f.name in form.fields}
        self.save_with(obj, actor=request.user.actor, **related)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        # Files and definitions refer to these rows by name.
        named = obj is not None and obj._meta.get_field("name").unique
        return [*self.readonly_fields, *(["name"] if named else [])]
