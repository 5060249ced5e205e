"""Why a run is not moving, in words."""

from collections.abc import Iterator

from accounts import directory
from reviews import access
from reviews.models import Review
from reviews.services import stops
from workflows.models import Run, Step
from workflows.states import Place, StepState

BARS = {
    "requester": "it was requested by or for them",
    "owner": "they own this workflow, and the rule asks for someone else",
    "other_level": "they approved another step of this run",
}
MAX_NAMED = 10
MAX_LOOKED_AT = 500


def of_run(run: Run) -> Iterator[str]:
    """The stop switch, or a review that holds the run, for the calls of this run and its sub-runs."""
    if not run.is_open:
        return
    queued = Step.objects.filter(run__in=Run.objects.under(run), state=StepState.QUEUED)
    held: dict[str, list[str]] = {}
    queued = queued.exclude(place=Place.WANTED).select_related("run")
    for step in queued.only("name", "index", "run__version", "run__workflow")[:MAX_LOOKED_AT]:
        stop = stops.stopped(run.agent_id, calling=step.spec.get("agent_id", ""))
        if obstacle := stop or stops.blocks_run(step.run.proposer, str(step.run_id)):
            held.setdefault(obstacle.detail, []).append(str(step))
    for why, names in held.items():
        yield f"Held at {', '.join(names[:MAX_NAMED])}. {why}"
    if not held and (stop := stops.stopped(run.agent_id)):
        yield f"Any call that it comes to will be held. {stop.detail}"


def of_items(step: Step) -> str:
    """The same as `of_review`, for the first of a step's items that too few people can decide."""
    stranded = step.items.filter(state=StepState.WAITING, review__stranded=True)
    item = stranded.select_related("review").first() if step.waits_for_a_person else None
    return f"Item {item.index}: {of_review(item.review)}" if item and item.review else ""


def of_review(review: Review) -> str:
    """Why too few people can decide a review, or "" if enough can."""
    if not (review.is_pending and review.stranded):
        return ""
    said, role_names = [], directory.role_names()
    for role, count in review.open_seats.items():
        holders = directory.holders_of(role)
        if len(holders) < count:
            said.append(f'It needs {count} of "{role_names[role]}", and that role has {len(holders)}.')
        for person in holders:
            if bar := access.disqualification(review, person):
                said.append(
                    f"{person} may not vote, because {BARS.get(bar.code, 'they have a stake in it')}."
                )
            elif person.is_away:
                said.append(f"{person} is away.")
    why = " ".join(list(dict.fromkeys(said))[:MAX_NAMED])
    return f"Too few people can decide it. {why} An administrator can give the role to someone else."
