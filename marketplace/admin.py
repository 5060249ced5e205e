from typing import Any

from django.contrib import admin
from django.db.models import Case, Count, Q, QuerySet, When
from django.urls import URLPattern, path, re_path
from django.utils.html import format_html

from accounts.callers import SignedInRequest
from core.pages import ReadOnlyAdmin
from core.templatetags.payloads import exposed, moment, time_left
from marketplace import access
from marketplace.checks.findings import in_words
from marketplace.models import (
    SLUG_PATTERN,
    Installation,
    Listing,
    Severity,
    Submission,
    holding,
    search_words,
)
from marketplace.pages import installing, moderating
from marketplace.services import installs


def _badge(style: str, text: str) -> str:
    return format_html('<span class="sk-badge sk-{}">{}</span>', style, text)


class ForModerators(ReadOnlyAdmin):
    list_per_page = 50
    show_full_result_count = True
    version_path = ""  # From a row to the submission whose words are searched.

    def has_module_permission(self, request: SignedInRequest) -> bool:
        return access.may_look(request.user)

    def has_view_permission(self, request: SignedInRequest, obj: Any = None) -> bool:
        return access.may_look(request.user)

    def get_search_results(self, request: SignedInRequest, rows: Any, term: str) -> tuple[Any, bool]:
        found, _ = super().get_search_results(request, rows, term)
        return found | rows.filter(*(holding(word, self.version_path) for word in search_words(term))), False

    def list_url(self) -> URLPattern:
        name = f"marketplace_{self.opts.model_name}_changelist"
        return path("", self.admin_site.admin_view(self.changelist_view), name=name)


@admin.register(Submission)
class SubmissionAdmin(ForModerators):
    """The moderation queue: pending submissions first, oldest first. Each opens on its review's page."""

    list_display = ["title", "listing", "submitter", "found", "status", "submitted"]
    list_display_links = None
    list_filter = ["state", "severity", "created_at"]
    list_select_related = ["listing", "submitter", "review"]
    search_fields = ["name", "summary", "listing__slug", "=submitter__username"]
    search_help_text = "Name, summary, slug or submitter"
    ordering = [Case(When(state="pending", then="created_at")).asc(nulls_last=True), "-created_at"]

    def get_urls(self) -> list[URLPattern]:
        return [self.list_url()]

    def get_queryset(self, request: SignedInRequest) -> QuerySet[Submission]:
        return (
            super().get_queryset(request).defer("manifest", "description", "search_text", "review__arguments")
        )

    @admin.display(description="Submission", ordering="name")
    def title(self, submission: Submission) -> str:
        link = '<a class="sk-link" href="{}"><bdi>{}</bdi></a>'
        return format_html(link, submission.review.get_absolute_url(), submission.review.summary)

    @admin.display(description="Findings")
    def found(self, submission: Submission) -> str:
        return _badge(submission.severity, in_words(submission.findings)) if submission.findings else "None"

    def status(self, submission: Submission) -> str:
        if submission.is_pending:
            return _badge("pending", f"{time_left(submission.review.expires_at)} left")
        return _badge(submission.state, submission.get_state_display())

    @admin.display(ordering="created_at")
    def submitted(self, submission: Submission) -> str:
        return moment(submission.created_at)


class Standing(admin.SimpleListFilter):
    title = parameter_name = "standing"
    CHOICES = {
        "reported": Q(open_reports__gt=0),
        "listed": Q(live__isnull=False, quarantined_at=None),
        "quarantined": Q(quarantined_at__isnull=False),
        "unlisted": Q(live=None),
    }

    def lookups(self, request: Any, model_admin: Any) -> list[tuple[str, str]]:
        return [(name, name.capitalize()) for name in self.CHOICES]

    def queryset(self, request: Any, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(self.CHOICES.get(self.value() or "", Q()))


@admin.register(Listing)
class ListingAdmin(ForModerators):
    list_display = ["slug", "name", "creator", "status", "installs", "reported"]
    list_filter = [Standing, "featured"]
    list_select_related = ["live", "creator"]
    search_fields = ["slug", "live__name", "=creator__username"]
    search_help_text = "Slug, name or creator"
    version_path = "live__"

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(moderating.listing_page)
        return [self.list_url(), path("<int:listing_id>/", view, name="marketplace_listing_change")]

    def get_queryset(self, request: SignedInRequest) -> QuerySet[Listing]:
        of_others = ~Q(pk__in=Listing.objects.with_insider(request.user))
        reports = Count("reports", filter=Q(reports__closed_at=None) & of_others)
        return Listing.objects.with_figures().annotate(open_reports=reports)

    def get_ordering(self, request: SignedInRequest) -> list[str]:
        return ["-open_reports", "slug"]

    def name(self, listing: Listing) -> str:
        return exposed(listing.live.name) if listing.live else ""

    def status(self, listing: Listing) -> str:
        if listing.quarantined_at:
            return _badge("quarantined", "Quarantined")
        if listing.live is None:
            return _badge("", "Not listed")
        return _badge("approved", f"Version {listing.live.version}{', featured' * listing.featured}")

    def installs(self, listing: Any) -> int:
        return listing.installs

    @admin.display(description="Open reports")
    def reported(self, listing: Any) -> str:
        return _badge(Severity.MEDIUM, listing.open_reports) if listing.open_reports else ""


@admin.register(Installation)
class InstallationAdmin(ReadOnlyAdmin):
    list_display = ["name", "listing", "version", "status", "available", "installed_by"]
    list_select_related = ["listing__live", "submission", "installed_by"]
    search_fields = ["name", "listing__slug"]
    show_full_result_count = True

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view
        return [
            path("", view(self.changelist_view), name="marketplace_installation_changelist"),
            re_path(
                rf"^new/(?P<slug>{SLUG_PATTERN})/$", view(installing.install_page), name="marketplace_install"
            ),
            path(
                "<int:installation_id>/",
                view(installing.installation_page),
                name="marketplace_installation_change",
            ),
        ]

    def version(self, installation: Installation) -> int:
        return installation.submission.version

    def status(self, installation: Installation) -> str:
        return _badge(installation.state, installation.state.capitalize())

    @admin.display(description="Can move to")
    def available(self, installation: Installation) -> str:
        preview = installs.preview_upgrade(installation)
        return f"Version {preview.submission.version}" if preview and not preview.refusal else ""
