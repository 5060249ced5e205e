"""Routes that upload and download a file."""

from uuid import UUID

from django.conf import settings
from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.callers import caller, member
from accounts.models import Agent
from attachments import access, services, serving
from attachments.models import Attachment
from core import media, names
from core.api.routing import UUID_PATTERN
from core.errors import AttachmentTooLarge, Invalid
from core.pages import number
from core.validation import Strict, Text


class AttachmentSerializer(serializers.Serializer):
    id = serializers.UUIDField()
    name = serializers.CharField()
    media_type = serializers.CharField(help_text="The server decides it from the content.")
    size = serializers.IntegerField(help_text="In bytes.")
    sha256 = serializers.CharField()


class UploadQuery(Strict):
    name = Text(max_length=255, help_text="The file's name, such as invoice.pdf.")

    def validate_name(self, name: str) -> str:
        if not names.normalise(name):
            raise serializers.ValidationError("Give a name that a person can read, such as invoice.pdf.")
        return name


class Attachments(viewsets.GenericViewSet):
    queryset = Attachment.objects.none()
    serializer_class = AttachmentSerializer
    lookup_value_regex = UUID_PATTERN

    @extend_schema(
        summary="Upload a file",
        parameters=[UploadQuery],
        request={media.UNKNOWN: OpenApiTypes.BINARY},
        responses={201: AttachmentSerializer},
    )
    def create(self, request: Request) -> Response:
        """The body is the file itself. It is removed after a day unless a review or a run names it."""
        actor = who if isinstance(who := caller(request), Agent) else member(request)
        name = UploadQuery.check(request.query_params.dict())["name"]
        if request.content_type.startswith("multipart/form-data"):
            raise Invalid("Send the file itself as the body, not a form. With curl: --data-binary @FILE.")
        limit = settings.SECONDKEY_MAX_ATTACHMENT_BYTES
        if number(str(request.META.get("CONTENT_LENGTH"))) > limit:
            raise AttachmentTooLarge(limit)
        content = request.stream.read(limit + 1) if request.stream else b""
        if len(content) > limit:
            raise AttachmentTooLarge(limit)
        return Response(services.upload(name, content, actor=actor).described(), 201)

    @extend_schema(summary="Download a file", responses={(200, "*/*"): OpenApiTypes.BINARY})
    def retrieve(self, request: Request, pk: str) -> HttpResponse:
        """For its uploader, and whoever may see a review or a run that names it."""
        return serving.response_with(access.readable(UUID(pk), caller(request)))
