"""Why a review has come to a person, if their role alone does not explain it. For mail and pages."""

from typing import NamedTuple

from accounts import directory
from accounts.models import User
from audit.models import Event
from core import display
from reviews import access, rows
from reviews.models import Review
from tools import secrets

# What makes earlier votes stop counting. The actor's name fills the gap.
NEW_VERSIONS = {
    "review.edited": "{} edited it",
    "review.refreshed": "The facts have changed",
    "review.redirected": "The tool has changed",
    "review.escalated": "It was escalated after an edit",
}


class Cause(NamedTuple):
    headline: str
    sentence: str
    quote: str = ""


def causes(review: Review, person: User) -> list[Cause]:
    """For someone who may vote and has not. The most important is first."""
    found = (_new_version(review, person), _pass(review, person), _deputising(review, person))
    return [cause for cause in found if cause]


def _new_version(review: Review, person: User) -> Cause | None:
    if review.version == 1:
        return None
    events = Event.objects.about(review).filter(type__in=NEW_VERSIONS)
    if not (event := next(filter(_voids_votes, reversed(events)), None)):
        return None
    what = NEW_VERSIONS[event.type].format("You" if event.actor_id == str(person.pk) else event.actor_name)
    if review.votes.filter(voter=person).exists():
        return Cause("Vote again", f"{what}, so your earlier vote no longer counts.")
    return Cause("Changed, and still waiting", f"{what} since it was proposed.")


def _voids_votes(event: Event) -> bool:
    mark = {"review.refreshed": "votes_void", "review.escalated": "votes_withdrawn"}.get(event.type)
    return not mark or mark in event.data


def _pass(review: Review, person: User) -> Cause | None:
    if review.is_untouched:
        return None
    events = list(Event.objects.about(review).filter(type="review.passed"))
    # Someone who was passed their own seat back has no Pass.
    has_it = any(each.user_id == person.pk for each in rows.passes(review.pk))
    theirs = [each for each in (events if has_it else events[-1:]) if each.data["to"] == person.username]
    if not theirs:
        return None
    latest = theirs[-1]
    reason = display.without_secrets(secrets.scrubbed(latest.details.get("reason", ""), review.secrets))
    return Cause("Passed to you", f"{latest.actor_name} passed this to you.", display.exposed(reason))


def _deputising(review: Review, person: User) -> Cause | None:
    if any(directory.holds(person.pk, role) for role in review.open_seats):
        return None
    away = [each for each in access.stands_in_for(review, person) if each.is_away and each.deputy == person]
    if not away:
        return None
    names, verb = " and ".join(sorted(map(str, away))), "is" if len(away) == 1 else "are"
    return Cause("For you as deputy", f"You get this as the deputy of {names}, who {verb} away.")
