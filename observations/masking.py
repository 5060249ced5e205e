"""Masking an observation for people. Only its agent gets the secret fields."""

import copy

from core import payloads
from observations.models import Observation
from tools import secrets
from tools.registry import tool_named


def secret_fields(observation: Observation) -> list[str]:
    """Today's count too, since a tool is often registered only after its calls were observed."""
    tool = tool_named(observation.tool)
    return [*(observation.secret_fields or []), *((tool and tool.secret_fields) or [])]


def secrets_of(observation: Observation) -> set[str]:
    return secrets.values_in(observation.arguments, secret_fields(observation))


def for_people(observation: Observation) -> Observation:
    """Never save the result."""
    if not (fields := secret_fields(observation)):
        return observation
    shown, scrub = copy.copy(observation), secrets.Scrubber(secrets_of(observation)).scrub
    shown.arguments = secrets.masked(observation.arguments, fields)
    for name in payloads.columns(Observation, payloads.MASKED):
        setattr(shown, name, scrub(getattr(shown, name)))
    return shown
