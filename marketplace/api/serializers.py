from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from core.validation import JSONObject, OptionalText, Strict, Text
from marketplace.drafts import Slug
from marketplace.models import Installation, Listing, Submission
from marketplace.services import installs


def _version(**options: Any) -> serializers.IntegerField:
    return serializers.IntegerField(min_value=1, max_value=2**31 - 1, **options)


class Reason(Strict):
    reason = Text()


class Revocation(Reason):
    version = _version()


class Stars(Strict):
    stars = serializers.IntegerField(min_value=1, max_value=5)


class Person(Strict):
    username = Text(max_length=150)


class Install(Strict):
    version = _version(required=False, help_text="The one whose powers you read. Default: the live one.")
    name = Slug(required=False, allow_blank=False, help_text="Default: its slug, or a free name like it.")


class Upgrade(Strict):
    version = _version(help_text="Any approved one.")


class FindingSerializer(serializers.Serializer):
    code = serializers.CharField()
    severity = serializers.ChoiceField(["high", "medium", "low"])
    path = serializers.CharField(allow_blank=True)
    message = serializers.CharField()
    hint = serializers.CharField(allow_blank=True)


class PowerSerializer(serializers.Serializer):
    kind = serializers.ChoiceField(["place", "tool", "database", "agent", "host"])
    name = serializers.CharField()
    text = serializers.CharField()


class SubmissionSerializer(serializers.ModelSerializer):
    slug = serializers.CharField(source="listing.slug")
    review_id = serializers.UUIDField()
    url = serializers.URLField()
    submitter = serializers.CharField()
    reason = OptionalText(help_text="Why it is in this state.")
    findings = FindingSerializer(many=True)
    categories = serializers.ListField(child=serializers.CharField())
    manifest = JSONObject()

    class Meta:
        model = Submission
        fields = """
            id slug version state review_id url reason findings submitter name summary description categories
            changes manifest created_at decided_at
        """.split()  # noqa: SIM905


class ListingSerializer(serializers.ModelSerializer):
    name = serializers.CharField(source="live.name")
    summary = serializers.CharField(source="live.summary", allow_blank=True)
    description = serializers.CharField(source="live.description", allow_blank=True, help_text="Markdown.")
    categories = serializers.ListField(child=serializers.CharField(), source="live.categories")
    version = serializers.IntegerField(source="live.version")
    powers = PowerSerializer(many=True, source="live.declared.powers")
    creator = serializers.CharField()
    url = serializers.URLField()
    installs = serializers.IntegerField()
    rating = serializers.FloatField(allow_null=True)
    rating_count = serializers.IntegerField()

    class Meta:
        model = Listing
        fields = """
            slug name summary description categories version powers creator url featured installs rating
            rating_count
        """.split()  # noqa: SIM905


class VersionSerializer(serializers.ModelSerializer):
    approved_at = serializers.DateTimeField(source="decided_at")
    powers = PowerSerializer(many=True, source="declared.powers")

    class Meta:
        model = Submission
        fields = ["version", "changes", "approved_at", "powers"]


class ListingDetailSerializer(ListingSerializer):
    versions = VersionSerializer(many=True, source="approved")

    class Meta(ListingSerializer.Meta):
        fields = [*ListingSerializer.Meta.fields, "versions"]


class StandingSerializer(serializers.ModelSerializer):
    version = serializers.IntegerField(source="live.version", allow_null=True, help_text="The live one.")
    quarantined = serializers.BooleanField(source="is_quarantined")
    maintainers = serializers.ListField(child=serializers.CharField())

    class Meta:
        model = Listing
        fields = ["slug", "version", "quarantined", "featured", "maintainers"]


class MissingSerializer(serializers.Serializer):
    path = serializers.CharField()
    message = serializers.CharField()


class PreviewSerializer(serializers.Serializer):
    name = serializers.CharField()
    version = serializers.IntegerField(source="submission.version")
    new_powers = PowerSerializer(many=True)
    missing = MissingSerializer(many=True)


class InstallationSerializer(serializers.ModelSerializer):
    slug = serializers.CharField(source="listing.slug")
    version = serializers.IntegerField(source="submission.version")
    state = serializers.ChoiceField(["active", "revoked", "quarantined", "removed"])
    workflow = serializers.CharField(allow_null=True)
    agent = serializers.CharField(allow_null=True)
    powers = PowerSerializer(many=True, source="submission.declared.powers")
    missing = serializers.SerializerMethodField(help_text="What it names that this server does not have.")
    upgrade = serializers.SerializerMethodField()
    installed_by = serializers.CharField()

    class Meta:
        model = Installation
        fields = [
            "name",
            "slug",
            "version",
            "state",
            "workflow",
            "agent",
            "powers",
            "missing",
            "upgrade",
            "installed_by",
            "created_at",
        ]

    @extend_schema_field(MissingSerializer(many=True))
    def get_missing(self, installation: Installation) -> Any:
        return MissingSerializer(installs.missing_here(installation.submission.declared), many=True).data

    @extend_schema_field(PreviewSerializer(allow_null=True))
    def get_upgrade(self, installation: Installation) -> Any:
        preview = installs.preview_upgrade(installation)
        return preview and PreviewSerializer(preview).data
