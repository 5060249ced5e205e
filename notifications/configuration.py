"""The receivers section of the configuration file."""

from collections.abc import Iterator
from typing import Any

from rest_framework import serializers

from accounts import roles
from audit import trail
from audit.actors import Actor
from core.configuration import Entries, Entry, assign, each
from core.errors import Invalid
from core.validation import Choice, Flag, Text
from notifications import receivers
from notifications.models import Channel, Receiver


class ReceiverEntry(Entry):
    name = Text()
    channel = Choice([Channel.SLACK.value, Channel.TEAMS.value, Channel.WEBHOOK.value])
    url = Text()
    roles = serializers.ListField(child=Text(), required=False)
    events = serializers.ListField(child=Text(), required=False)
    active = Flag(required=False, source="is_active")


def apply_receivers(entries: Entries, *, actor: Actor) -> Iterator[trail.Change | None]:
    for place, entry in each("receivers", entries):
        receiver = Receiver.objects.filter(name=entry["name"]).first() or Receiver()
        related: dict[str, Any] = {}
        if "roles" in entry:
            related["roles"] = [roles.find(name, f"{place}.roles") for name in entry.pop("roles")]
        if "events" in entry:
            entry["events"] = ", ".join(entry["events"])
        # A fault that was saved earlier is only a warning, so that an upgrade does not break the file.
        known = list(receivers.faults_of(receiver, receiver.role_names)) if receiver.pk else []
        change = trail.save(assign(receiver, entry, place), actor=actor, **related)
        if new := [each for each in receivers.faults_of(receiver, receiver.role_names) if each not in known]:
            raise Invalid.listing([fault.under(place) for fault in new])
        yield change
