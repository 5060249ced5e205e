"""Moves the queue of approved calls into the table of calls."""

from typing import Any

from django.db import migrations


def move(apps: Any, schema_editor: Any) -> None:
    if schema_editor.connection.vendor == "postgresql":
        # A worker of the earlier release must not start a call between the copy and the drop.
        schema_editor.execute("LOCK TABLE reviews_review, reviews_dispatch")
    call = apps.get_model("calls", "Call")
    for old in apps.get_model("reviews", "Dispatch").objects.select_related("review").iterator(200):
        review, earlier = old.review, old.attempt - old.in_flight
        call.objects.create(
            kind="review",
            owner_id=str(review.pk),
            target=review.tool,
            caller=review.proposer,
            destination=review.destination,
            state="running" if old.in_flight else "queued",
            due_at=old.due_at,
            parked=old.parked,
            number=earlier + 1,
            retries=earlier,
            queued_at=review.decided_at,
            maybe_ran=old.maybe_ran,
            idempotent=old.idempotent,
            started_at=review.claimed_at if old.in_flight else None,
        )


class Migration(migrations.Migration):
    dependencies = [("reviews", "0003_how_calls_were_judged"), ("calls", "0001_initial")]
    operations = [migrations.RunPython(move), migrations.DeleteModel("Dispatch")]
