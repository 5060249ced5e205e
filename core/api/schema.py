"""What drf-spectacular cannot work out by itself."""

from typing import Any

from drf_spectacular.openapi import AutoSchema

from core.api.problems import MEDIA_TYPE, ProblemSerializer
from core.validation import Strict


class Schema(AutoSchema):
    def _get_response_bodies(self, direction: Any = "response") -> dict[str, Any]:
        problem = self.resolve_serializer(ProblemSerializer, direction).ref
        refusal = {"description": "A problem document.", "content": {MEDIA_TYPE: {"schema": problem}}}
        return {**super()._get_response_bodies(direction), "default": refusal}

    def _map_basic_serializer(self, serializer: Any, direction: Any) -> dict[str, Any]:
        schema = super()._map_basic_serializer(serializer, direction)
        return schema | {"additionalProperties": False} if isinstance(serializer, Strict) else schema


def without_trailing_slashes(endpoints: list[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    return [(path.rstrip("/"), *rest) for path, *rest in endpoints]
