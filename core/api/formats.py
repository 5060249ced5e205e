"""Exact JSON in and out of the API."""

from collections.abc import Mapping
from typing import IO, Any

from django.conf import settings
from rest_framework import negotiation, parsers, renderers

from core import documents, exactjson
from core.errors import BodyTooLarge


class JSONParser(parsers.BaseParser):
    media_type = "application/json"

    def parse(
        self,
        stream: IO[bytes],
        media_type: str | None = None,
        parser_context: Mapping[str, Any] | None = None,
    ) -> Any:
        limit = settings.SECONDKEY_MAX_BODY_BYTES
        body = stream.read(limit + 1)
        if len(body) > limit:
            raise BodyTooLarge(limit)
        return self.read(documents.decode(body))

    def read(self, text: str) -> Any:
        return exactjson.parse(text)


class ResultParser(JSONParser):
    """For the report of an action that has happened: odd JSON is kept, not refused."""

    def read(self, text: str) -> Any:
        return exactjson.parse(text, escape=True)


class DocumentParser(JSONParser):
    """JSON, or YAML for whatever does not begin like JSON."""

    def read(self, text: str) -> Any:
        return exactjson.parse(text) if text.lstrip().startswith("{") else documents.parse(text)


class JSONRenderer(renderers.BaseRenderer):
    media_type = "application/json"
    format = "json"
    charset = None

    def render(
        self,
        data: Any,
        accepted_media_type: str | None = None,
        renderer_context: Mapping[str, Any] | None = None,
    ) -> bytes:
        return b"" if data is None else exactjson.dumps(data).encode()


class AssumeJSON(negotiation.DefaultContentNegotiation):
    """A bare `curl -d` labels JSON as a form, so an unknown content type is read as JSON."""

    def select_parser(self, request: Any, parsers: Any) -> Any:
        return super().select_parser(request, parsers) or parsers[0]

    def select_renderer(self, request: Any, renderers: Any, format_suffix: str | None = None) -> Any:
        return renderers[0], renderers[0].media_type
