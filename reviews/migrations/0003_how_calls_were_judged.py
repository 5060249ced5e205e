"""Fills in what judging a call again needs to know. No hash changes."""

import re
from collections.abc import Callable
from typing import Any

from django.db import migrations
from django.db.models import Q
from django.utils import timezone

from tools import destinations

GAVE_WAY = re.compile(r'The rule "(.+?)" would allow this, but it comes to a person')


def fill_in(apps: Any, schema_editor: Any) -> None:
    reviews = apps.get_model("reviews", "Review").objects
    reviews.filter(version__gt=1).update(was_edited=True)
    reviews.filter(state="approved", execution="void").update(void_reason="not_claimed")
    is_open = Q(execution="unclaimed") | Q(execution="claimed", run_by_server=True)
    destination_of = destination_finder(apps)
    for review in reviews.filter(is_open, kind__in=["action", "step"]).iterator(200):
        events = apps.get_model("audit", "Event").objects.filter(subject_id=str(review.pk)).order_by("pk")
        events = list(events.filter(type__in=["review.approved", "review.escalated", "review.edited"]))
        reviews.filter(pk=review.pk).update(
            destination=_destination(review, destination_of(review.tool, review.arguments)),
            allow_rule=_allow_rule(review),
            escalated=_is_escalated(review, events),
            grant=next((event.actor_id for event in events if event.actor_kind == "grant"), None),
        )
    for name, runs in apps.get_model("tools", "Tool").objects.values_list("name", "runs"):
        grants = apps.get_model("reviews", "Grant").objects.filter(tool=name)
        grants.update(destination=destinations.of_runs(runs).digest)
    _note_stand_ins(apps)


def destination_finder(apps: Any) -> Callable[[str, Any], str]:
    tools = dict(apps.get_model("tools", "Tool").objects.values_list("name", "runs"))
    agents = dict(apps.get_model("accounts", "Agent").objects.values_list("name", "runs"))
    databases = dict(apps.get_model("tools", "Database").objects.values_list("name", "url"))

    def destination_of(tool: str, arguments: Any) -> str:
        if tool == "sql":
            # An agent's own tool can have this name too, and any arguments.
            url = databases.get(str(arguments.get("database", "default")))
            return destinations.of_url(url).digest if url else ""
        if tool.startswith("agent:"):
            return destinations.of_runs(agents.get(tool.removeprefix("agent:"))).digest
        return destinations.of_runs(tools.get(tool)).digest

    return destination_of


def _destination(review: Any, today: str) -> str:
    if review.kind == "step":
        return today
    # If `runs` has been added or removed since, the digest must differ from today's.
    return (today or "removed") if review.run_by_server else ""


def _allow_rule(review: Any) -> str:
    if review.decided_by_kind == "rule":
        return review.rule
    # Its budget may be full by now, which must not send it to another rule's approvers.
    if (review.version > 1 or not review.rule) and "has no room for this" not in review.rule_reason:
        return "(unrecorded)"
    found = GAVE_WAY.search(review.rule_reason)
    return found[1] if found else ""


def _is_escalated(review: Any, events: list[Any]) -> bool:
    """An edit that brings in another rule ends the first rule's escalation."""
    escalated = next((event for event in events if event.type == "review.escalated"), None)
    edits = [event for event in events if escalated and event.type == "review.edited"]
    earlier = [event.data.get("rule", "") for event in edits if event.pk < escalated.pk]
    later = [event.data.get("rule", "") for event in edits if event.pk > escalated.pk]
    was_rerouted = later and review.rule_reason.startswith("It was edited") and earlier[-1:] != later[-1:]
    return bool(escalated) and not was_rerouted


def _note_stand_ins(apps: Any) -> None:
    """So that the vote of a deputy still counts when the holder comes back."""
    away = apps.get_model("accounts", "User").objects.filter(away_until__gt=timezone.now())
    votes = apps.get_model("reviews", "Vote").objects.filter(review__state="pending")
    for vote in votes.filter(voter__in=away.values("deputy")):
        holders = away.filter(deputy=vote.voter_id, groups__in=vote.review.seats.values("role"))
        holders = holders.exclude(pk__in=vote.review.passes.values("giver"))
        vote.in_place_of = sorted(set(holders.values_list("pk", flat=True))) or None
        vote.save(update_fields=["in_place_of"])


class Migration(migrations.Migration):
    dependencies = [("reviews", "0002_judging_again"), ("audit", "0001_initial"), ("tools", "0001_initial")]
    operations = [migrations.RunPython(fill_in, migrations.RunPython.noop)]
