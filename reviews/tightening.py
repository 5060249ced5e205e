"""What a newer verdict adds to an open call's requirements. It never removes any."""

import copy
from datetime import timedelta
from typing import Any

from accounts import directory
from accounts.models import User
from reviews import access, quorum
from reviews.models import OnTimeout, Review
from reviews.policy.judge import Verdict
from reviews.policy.rules import Route


def approvers_gained(review: Review, route: Route) -> dict[str, int]:
    has = review.approvers
    return {role: count for role, count in _approvers(review, route).items() if count > has.get(role, 0)}


def stricter_fields(review: Review, verdict: Verdict, owner: User | None) -> dict[str, Any]:
    """Return the fields of a pending review that must change, with their new values."""
    route = verdict.route
    wanted = {
        **_voter_limits(review, verdict, owner),
        **_on_timeout(review, route),
        "hold_run": review.hold_run or route.hold_run,
        "undo": review.undo or route.undo,
        "urgent": review.urgent or route.urgent,
        "admin_only": review.admin_only if route.decide_in_chat else True,
    }
    return {name: value for name, value in wanted.items() if value != getattr(review, name)}


def approval_stands(review: Review, verdict: Verdict, owner: User | None) -> bool:
    """Whether the approval that a review has is enough for a new verdict that asks for a review."""
    route, gained = verdict.route, approvers_gained(review, verdict.route)
    match review.decided_by_kind:
        case "person":
            voters = [vote.voter for vote in quorum.standing_votes(review) if vote.approves]
        case "grant" if review.grant and verdict.can_be_granted and verdict.rule == review.grant.rule:
            voters = [review.grant.giver]
        case "timeout":
            waited = review.expires_at - review.created_at
            return route.on_timeout == OnTimeout.APPROVE and waited >= route.timeout and not gained
        case _:
            return False
    today = copy.copy(review)
    vars(today).update(_voter_limits(review, verdict, owner))
    is_newly_barred = any(
        access.disqualification(today, each) and not access.disqualification(review, each) for each in voters
    )
    if not (gained or is_newly_barred):
        return True  # This holds even if a voter has lost their role since, which is not part of this change.
    if gained:
        role_ids = directory.role_ids()
        today.seat_counts = {role_ids[role]: count for role, count in _approvers(review, route).items()}
    return quorum.is_met_by(today, voters)


def _approvers(review: Review, route: Route) -> dict[str, int]:
    return route.escalate_to if review.escalated and route.escalate_to else route.approvers


def _voter_limits(review: Review, verdict: Verdict, owner: User | None) -> dict[str, Any]:
    return {
        "barred_id": review.barred_id or (owner.pk if owner and verdict.route.bar_owner else None),
        "allow_self_approval": review.allow_self_approval and verdict.allows_self_approval,
        "starter_may_approve": (review.starter_may_approve and verdict.route.requester_may_approve) or None,
    }


def _on_timeout(review: Review, route: Route) -> dict[str, Any]:
    if review.on_timeout == OnTimeout.EXPIRE:
        return {}
    if review.on_timeout != route.on_timeout:
        return {"on_timeout": OnTimeout.EXPIRE}
    if route.escalate_to:
        has = directory.with_current_names(review.escalate_to)
        merged = has | {role: max(n, has.get(role, 0)) for role, n in route.escalate_to.items()}
        return {} if merged == has else {"escalate_to": merged}
    # A timeout approves, so people must get the new rule's full time to object.
    if review.timeout_seconds and timedelta(seconds=review.timeout_seconds) <= route.timeout:
        return {"on_timeout": OnTimeout.EXPIRE}
    expires_at = max(review.expires_at, review.created_at + route.timeout)
    return {"expires_at": expires_at, "due_at": review.release_at or expires_at}
