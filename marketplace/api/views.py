from typing import Any
from uuid import UUID

from django.conf import settings
from django.db.models import QuerySet
from django_filters import rest_framework as filters
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import mixins, permissions, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.callers import administrator, person
from core.api.formats import DocumentParser
from core.api.routing import UUID_PATTERN
from marketplace import access
from marketplace.api import serializers
from marketplace.api.serializers import InstallationSerializer, StandingSerializer, SubmissionSerializer
from marketplace.drafts import Draft
from marketplace.models import SLUG_PATTERN, Installation, Listing, Submission
from marketplace.services import installs, listings, moderation, submissions
from reviews.api.bodies import Cancellation

TAGS = ["marketplace"]


class SubmissionFilter(filters.FilterSet):
    state = filters.MultipleChoiceFilter(choices=Submission.State.choices, distinct=False)
    slug = filters.CharFilter("listing__slug")


@extend_schema(tags=TAGS)
@extend_schema_view(list=extend_schema(summary="List the versions of the listings that you maintain"))
class Submissions(mixins.ListModelMixin, viewsets.GenericViewSet):
    queryset = Submission.objects.none()
    serializer_class = SubmissionSerializer
    filterset_class = SubmissionFilter
    parser_classes = [DocumentParser]
    lookup_value_regex = UUID_PATTERN

    def get_queryset(self) -> QuerySet[Submission]:
        return submissions.up_to_date(access.submissions_of(person(self.request)))

    @extend_schema(summary="Submit a version", request=Draft, responses={201: SubmissionSerializer})
    def create(self, request: Request) -> Response:
        """The body may be YAML. A version of the same listing that is still pending is cancelled."""
        actor = person(request)
        return Response(SubmissionSerializer(submissions.submit(request.data, actor=actor)).data, 201)

    @extend_schema(summary="Read a version, with the moderator's reason")
    def retrieve(self, request: Request, pk: str) -> Response:
        return Response(SubmissionSerializer(submissions.current(UUID(pk), seen_by=person(request))).data)

    @extend_schema(summary="Withdraw a pending version", request=Cancellation)
    @action(["post"], detail=True)
    def withdraw(self, request: Request, pk: str) -> Response:
        actor = person(request)
        withdrawn = submissions.withdraw(UUID(pk), actor=actor, **Cancellation.check(request.data))
        return Response(SubmissionSerializer(withdrawn).data)


class ListingFilter(filters.FilterSet):
    q = filters.CharFilter(method=lambda rows, _, words: rows.matching(words), label="Words to search for")
    category = filters.CharFilter(method=lambda rows, _, name: rows.in_category(name), label="Category")
    creator = filters.CharFilter("creator__username")
    featured = filters.BooleanFilter()


@extend_schema(tags=TAGS)
@extend_schema_view(
    list=extend_schema(summary="Search the catalogue"),
    retrieve=extend_schema(summary="Read a listing, with its approved versions"),
)
class Listings(viewsets.ReadOnlyModelViewSet):
    queryset = Listing.objects.public().with_figures()
    filterset_class = ListingFilter
    lookup_field = "slug"
    lookup_value_regex = SLUG_PATTERN

    def get_permissions(self) -> Any:
        is_open = self.action in ("list", "retrieve") and not settings.SECONDKEY_PRIVATE_CATALOGUE
        return [permissions.AllowAny()] if is_open else super().get_permissions()

    def get_serializer_class(self) -> Any:
        return serializers.ListingSerializer if self.action == "list" else serializers.ListingDetailSerializer

    @extend_schema(summary="Install it", request=serializers.Install, responses={201: InstallationSerializer})
    @action(["post"], detail=True)
    def install(self, request: Request, slug: str) -> Response:
        """For administrators. `workflow` or `agent` is the name that was created."""
        actor = administrator(request)
        installation = installs.install(slug, actor=actor, **serializers.Install.check(request.data))
        return Response(InstallationSerializer(installation).data, 201)

    @extend_schema(summary="See what installing it would mean", responses=serializers.PreviewSerializer)
    @install.mapping.get
    def preview(self, request: Request, slug: str) -> Response:
        administrator(request)
        return Response(serializers.PreviewSerializer(installs.preview(slug)).data)

    @extend_schema(summary="Quarantine it", request=serializers.Reason, responses=StandingSerializer)
    @action(["post"], detail=True)
    def quarantine(self, request: Request, slug: str) -> Response:
        actor = person(request)
        return _standing(moderation.quarantine(slug, actor=actor, **serializers.Reason.check(request.data)))

    @extend_schema(summary="Lift its quarantine", request=Cancellation, responses=StandingSerializer)
    @action(["post"], detail=True)
    def lift(self, request: Request, slug: str) -> Response:
        return _standing(moderation.lift(slug, actor=person(request), **Cancellation.check(request.data)))

    @extend_schema(summary="Revoke a version", request=serializers.Revocation, responses=StandingSerializer)
    @action(["post"], detail=True)
    def revoke(self, request: Request, slug: str) -> Response:
        actor = person(request)
        return _standing(moderation.revoke(slug, actor=actor, **serializers.Revocation.check(request.data)))

    @extend_schema(summary="Report it to the moderators", request=serializers.Reason, responses={204: None})
    @action(["post"], detail=True)
    def report(self, request: Request, slug: str) -> Response:
        moderation.report(slug, actor=person(request), **serializers.Reason.check(request.data))
        return Response(status=204)

    @extend_schema(summary="Rate it", request=serializers.Stars, responses={204: None})
    @action(["post"], detail=True)
    def rate(self, request: Request, slug: str) -> Response:
        moderation.rate(slug, actor=person(request), **serializers.Stars.check(request.data))
        return Response(status=204)

    @extend_schema(summary="Add a maintainer", request=serializers.Person, responses=StandingSerializer)
    @action(["post"], detail=True)
    def maintainers(self, request: Request, slug: str) -> Response:
        actor = person(request)
        return _standing(listings.add_maintainer(slug, actor=actor, **serializers.Person.check(request.data)))

    @extend_schema(summary="Remove a maintainer", request=serializers.Person, responses=StandingSerializer)
    @action(["post"], detail=True, url_path="maintainers/remove")
    def remove_maintainer(self, request: Request, slug: str) -> Response:
        actor = person(request)
        return _standing(
            listings.remove_maintainer(slug, actor=actor, **serializers.Person.check(request.data))
        )


@extend_schema(tags=TAGS)
@extend_schema_view(
    list=extend_schema(summary="List what is installed"),
    retrieve=extend_schema(summary="Read an installation, with the new powers of its upgrade"),
)
class Installations(viewsets.ReadOnlyModelViewSet):
    """For administrators."""

    queryset = Installation.objects.none()
    serializer_class = InstallationSerializer
    lookup_field = "name"
    lookup_value_regex = "[a-z0-9_-]+"

    def get_queryset(self) -> QuerySet[Installation]:
        administrator(self.request)
        related = ["listing__live", "submission", "workflow", "agent", "installed_by"]
        return Installation.objects.filter(removed_at=None).select_related(*related)

    @extend_schema(summary="Move to another approved version", request=serializers.Upgrade)
    @action(["post"], detail=True)
    def upgrade(self, request: Request, name: str) -> Response:
        actor = administrator(request)
        upgraded = installs.upgrade(name, actor=actor, **serializers.Upgrade.check(request.data))
        return Response(InstallationSerializer(upgraded).data)

    @extend_schema(summary="Uninstall it, and cancel its open work", request=None)
    @action(["post"], detail=True)
    def uninstall(self, request: Request, name: str) -> Response:
        return Response(InstallationSerializer(installs.uninstall(name, actor=administrator(request))).data)


def _standing(listing: Listing) -> Response:
    return Response(StandingSerializer(listing).data)
