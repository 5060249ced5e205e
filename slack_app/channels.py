"""Saving a channel, from the admin or from the configuration file's `slack_channels`."""

from collections.abc import Iterable, Iterator

from django.db import models
from rest_framework import serializers

from accounts import roles
from audit import trail
from audit.actors import Actor
from core.configuration import Entries, Entry, assign, each
from core.db.transactions import atomic
from core.errors import Invalid
from core.validation import Flag, Text
from slack_app import planning
from slack_app.models import SlackChannel


class ChannelEntry(Entry):
    name = Text()
    roles = serializers.ListField(child=Text(), required=False)
    show_details = Flag(required=False)
    direct_messages = Flag(required=False)
    active = Flag(required=False, source="is_active")


@atomic()
def save(channel: SlackChannel, *, actor: Actor, **related: Iterable[models.Model]) -> trail.Change | None:
    """Its earlier posts follow, so turning details off also takes them out of those."""
    change = trail.save(channel, actor=actor, **related)
    if change and {"show_details", "is_active"} & set(change.fields):
        planning.refresh(channel.posts.all())
    return change


def apply_channels(entries: Entries, *, actor: Actor) -> Iterator[trail.Change | None]:
    for place, entry in each("slack_channels", entries):
        channel = SlackChannel.objects.filter(name=entry["name"]).first() or SlackChannel()
        related = {}
        if "roles" in entry:
            related["roles"] = [roles.find(name, f"{place}.roles") for name in entry.pop("roles")]
        change = save(assign(channel, entry, place), actor=actor, **related)
        if channel.is_active and not channel.role_names:
            raise Invalid.at(
                f"{place}.roles", "A channel gets the reviews of its roles, so name at least one."
            )
        yield change
