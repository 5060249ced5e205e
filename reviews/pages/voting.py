"""What a review's page offers this person, which depends on whether they have voted or passed it on."""

from typing import Any

from accounts.models import User
from reviews import quorum, standing, subjects
from reviews.models import Review
from reviews.services import team


def offer(review: Review, person: User, *, is_voter: bool) -> dict[str, Any]:
    """Context for the decision card. `is_voter` says that nothing bars them from voting."""
    own_vote = quorum.approval_by(person, review) if review.is_pending else None
    is_open = review.is_pending and is_voter
    is_awaited = is_open and not own_vote and not review.release_at
    options = subjects.of(review).options(review)
    can_pass = is_awaited and not team.pass_refusal(review, person)
    people = team.receivers(review, person) if can_pass else []
    return {
        "own_vote": own_vote,
        "is_awaited": is_awaited,
        "options": options,
        "rejections": [option for option in options if is_open and option.outcome == "reject"],
        "causes": standing.causes(review, person) if is_awaited else [],
        "passed_on": is_awaited and not review.is_untouched and review.passes.filter(giver=person).first(),
        "receivers": sorted(people, key=lambda each: each.long_name.casefold()),
    }
