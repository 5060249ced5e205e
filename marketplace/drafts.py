"""Validating the shape of a submission, from the API or the form. `checks/` looks at its content."""

import re
from typing import Any

from django.conf import settings
from rest_framework import serializers

from core.fields import validate_name
from core.validation import JSONObject, Strict, Text
from marketplace.manifests import HOST
from marketplace.models import SLUG_PATTERN

MAX_NAMES = 200
MAX_SUB_AGENTS = 20
SUB_AGENT_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,38}")


class Slug(Text):
    def to_internal_value(self, data: Any) -> str:
        slug = super().to_internal_value(data).strip().lower()
        if not re.fullmatch(SLUG_PATTERN, slug):
            raise serializers.ValidationError("Use up to 50 Latin letters, digits, - and _.")
        return slug


class Host(Text):
    def to_internal_value(self, data: Any) -> str:
        host = super().to_internal_value(data).strip().lower()
        if not HOST.fullmatch(host):
            raise serializers.ValidationError(
                "Expected a host with no scheme or path: api.example.com, *.example.com or example.com:8443."
            )
        return host


class Names(serializers.ListField):
    def __init__(self, child: Text, *, most: int = MAX_NAMES) -> None:
        super().__init__(child=child, required=False, max_length=most)
        self.most = most

    def to_internal_value(self, data: Any) -> list[str]:
        if isinstance(data, list) and len(data) > self.most:
            self.fail("max_length", max_length=self.most)
        return list(dict.fromkeys(super().to_internal_value(data)))


class Definition(JSONObject):
    def to_internal_value(self, data: Any) -> Any:
        steps, limit = super().to_internal_value(data).get("steps"), settings.SECONDKEY_MAX_STEPS
        if isinstance(steps, list) and len(steps) > limit:
            raise serializers.ValidationError(f"It has more than {limit:,} steps (SECONDKEY_MAX_STEPS).")
        return data


class ManifestDraft(Strict):
    tools = Names(Text(max_length=200))
    agents = Names(Text(max_length=100))
    hosts = Names(Host(max_length=260))
    workflow = Definition(required=False, help_text="For an agent that runs here.")
    sub_agents = serializers.DictField(child=Definition(), required=False)

    def validate_sub_agents(self, sub_agents: dict[str, Any]) -> dict[str, Any]:
        if len(sub_agents) > MAX_SUB_AGENTS:
            raise serializers.ValidationError(f"There can be at most {MAX_SUB_AGENTS}.")
        if not all(map(SUB_AGENT_NAME.fullmatch, sub_agents)):
            raise serializers.ValidationError("Name each with up to 39 Latin letters, digits, - and _.")
        return sub_agents

    def validate(self, manifest: dict[str, Any]) -> dict[str, Any]:
        if manifest.get("sub_agents") and "workflow" not in manifest:
            raise serializers.ValidationError({"sub_agents": ["These need a workflow that runs them."]})
        return manifest


class Draft(Strict):
    slug = Slug(help_text="Names the listing. The same slug again makes its next version.")
    name = Text(max_length=100)
    summary = Text(required=False, max_length=300)
    description = Text(required=False, max_length=50_000, help_text="Markdown.")
    categories = Names(Text(max_length=40, validators=[validate_name]), most=10)
    changes = Text(required=False, max_length=10_000, help_text="What is new in this version.")
    manifest = ManifestDraft()

    def validate_name(self, name: str) -> str:
        if not name.strip():
            raise serializers.ValidationError("This field may not be blank.")
        return name.strip()
