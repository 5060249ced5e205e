"""What a run's page and its items' page both show of a step."""

from collections import defaultdict
from typing import Any
from uuid import UUID

from accounts.models import User
from calls.models import Call
from core import exactjson
from reviews.models import Review
from workflows import masking
from workflows.models import STEP_CALL, Run

# In characters of JSON: for all the steps of a page together, and for each one after that.
ROOM_FOR_VALUES, ALWAYS_SHOWN = 200_000, 200


def prepare(run: Run, steps: list[Any]) -> None:
    """Give each step its attempts, and mask them all."""
    calls, by_step = list(Call.objects.of(STEP_CALL, [step.pk for step in steps])), defaultdict(list)
    for call in calls:
        by_step[call.owner_id].append(call)
    for step in steps:
        step.attempts = by_step[str(step.pk)]
    masking.hide_secrets(run, steps, attempts=calls)


def leave_out_large_values(steps: list[Any], wanted: int) -> str:
    """Those get a link to their page with `?show=`. Returns the name of the step that it asks for."""
    room = ROOM_FOR_VALUES
    for step in steps:
        size = len(exactjson.dumps([step.item, step.input, step.output]))
        step.is_left_out = size > max(room, ALWAYS_SHOWN) and step.pk != wanted
        room -= 0 if step.is_left_out else size
    return next((step.name for step in steps if step.pk == wanted), "")


def readable_reviews(steps: list[Any], reader: User) -> set[UUID]:
    reviews = Review.objects.visible_to(reader).filter(
        pk__in=[each.review_id for each in steps if each.review_id]
    )
    return set(reviews.values_list("pk", flat=True))
