"""The admin action for anything whose requests are signed."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet

from accounts.callers import SignedInRequest
from accounts.models import new_signing_secret
from audit import trail
from core.db.transactions import atomic


@admin.action(description="Rotate the signing secret", permissions=["change"])
@atomic()
def rotate_secret(model_admin: Any, request: SignedInRequest, selected: QuerySet[Any]) -> None:
    for target in selected:
        target.signing_secret = new_signing_secret()
        target.save(update_fields=["signing_secret"])
        trail.record(f"{target._meta.verbose_name}.secret_rotated", target, actor=request.user.actor)
    model_admin.message_user(request, "Rotated. Give each receiver its new secret.")
