from typing import Any

from django.contrib import admin
from django.contrib.admin.views.main import ORDER_VAR
from django.db.models import QuerySet
from django.http import HttpRequest
from django.template.loader import render_to_string
from django.urls import URLPattern, path
from unfold.paginator import InfinitePaginator

from accounts.callers import SignedInRequest
from core import exactjson
from core.pages import ReadOnlyAdmin
from core.periods import Period, PeriodFilter
from core.templatetags.payloads import moment
from reviews.models import PolicyVersion, Review, Stop
from reviews.pages import bulk, controls, inbox, policy, review, searching
from reviews.records import views as records
from reviews.templatetags.summaries import summary_for


class DeciderFilter(admin.SimpleListFilter):
    """Lists fixed choices. Django's own filter would scan every review to find them."""

    title = "who decided"
    parameter_name = "decided_by_kind"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [
            ("person", "A person"),
            ("rule", "A rule"),
            ("grant", "An auto-approval"),
            ("memory", "An earlier rejection"),
            ("timeout", "Its on_timeout"),
            ("agent", "Its agent"),
            ("system", "The server"),
        ]

    def queryset(self, request: HttpRequest, reviews: QuerySet[Review]) -> QuerySet[Review]:
        return reviews.filter(decided_by_kind=exactjson.storable(kind)) if (kind := self.value()) else reviews


@admin.register(Review)
class ReviewAdmin(ReadOnlyAdmin):
    """The list is the inbox's history. A review opens on its own page, never on a model form."""

    list_display = ["agent_name", "status", "decided_by", "proposed"]
    list_filter = ["state", "execution", DeciderFilter, PeriodFilter]
    list_before_template = "reviews/search.html"
    list_per_page = 50
    paginator = InfinitePaginator
    ordering = ["-created_at"]
    sortable_by = ["proposed"]

    def get_urls(self) -> list[URLPattern]:
        history = self.admin_site.admin_view(self.changelist_view)
        # The page has its own check, since a requester with no role may read it too.
        return [
            path("", history, name="reviews_review_changelist"),
            path("waiting/", self.admin_site.admin_view(inbox.waiting), name="reviews_waiting"),
            path("bulk/", self.admin_site.admin_view(bulk.bulk_page), name="reviews_bulk"),
            path("<uuid:review_id>/decided/", review.last_decision, name="reviews_review_decided"),
            path("grants/", self.admin_site.admin_view(controls.grants_page), name="reviews_grants"),
            path(
                "grants/<uuid:grant_id>/",
                self.admin_site.admin_view(controls.revoke_grant),
                name="reviews_revoke",
            ),
            path("<uuid:review_id>/", review.review_page, name="reviews_review_change"),
            path(
                "<uuid:review_id>/evidence/",
                self.admin_site.admin_view(records.evidence_page),
                name="reviews_evidence",
            ),
            path(
                "<uuid:review_id>/evidence.json",
                self.admin_site.admin_view(records.evidence_file),
                name="reviews_evidence_file",
            ),
            path("<uuid:review_id>/revision/", review.revision, name="reviews_review_revision"),
        ]

    def has_view_permission(self, request: SignedInRequest, obj: Any = None) -> bool:
        return request.user.is_staff

    def has_module_permission(self, request: HttpRequest) -> bool:
        return True

    def get_queryset(self, request: SignedInRequest) -> QuerySet[Review]:
        return Review.objects.visible_to(request.user).for_listing()

    def get_list_display(self, request: SignedInRequest) -> list[Any]:
        def summary(review: Review) -> str:
            return summary_for(review, request.user)

        return [summary, *self.list_display]

    def get_search_results(self, request: SignedInRequest, reviews: Any, text: str) -> tuple[Any, bool]:
        found = searching.find(request, reviews, text)
        is_sorted_by_hand = ORDER_VAR in request.GET
        return found.reviews if is_sorted_by_hand else found.newest_first(Period(request.GET)), False

    def status(self, review: Review) -> str:
        return render_to_string("reviews/status.html", {"review": review})

    @admin.display(ordering="created_at")
    def proposed(self, review: Review) -> str:
        return moment(review.created_at)


@admin.register(PolicyVersion)
class PolicyAdmin(ReadOnlyAdmin):
    def get_urls(self) -> list[URLPattern]:
        return [
            path("", self.admin_site.admin_view(policy.policy_page), name="reviews_policyversion_changelist")
        ]


@admin.register(Stop)
class StopAdmin(ReadOnlyAdmin):
    def get_urls(self) -> list[URLPattern]:
        return [path("", self.admin_site.admin_view(controls.stops_page), name="reviews_stop_changelist")]
