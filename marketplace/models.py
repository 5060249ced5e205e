from typing import Any, Self
from uuid import uuid4

from django.db import models
from django.db.models import Avg, Count, Exists, OuterRef, Q, Subquery
from django.db.models.functions import Coalesce
from django.urls import reverse
from django.utils import timezone
from django.utils.functional import cached_property
from django_fsm import FSMField, transition
from guardian.models import UserObjectPermissionBase

from accounts.models import Agent, User
from core import exactjson, names
from core.fields import ExactJSONField
from core.links import base_url
from marketplace.manifests import Manifest
from reviews.models import Review
from workflows.models import Version, Workflow

SLUG_PATTERN = "[a-z0-9][a-z0-9_-]{0,49}"
MAINTAIN = "marketplace.maintain_listing"
CONTENT = ["name", "summary", "description", "categories", "changes", "manifest"]


class Severity(models.TextChoices):
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"


class ListingQuerySet(models.QuerySet["Listing"]):
    def public(self) -> Self:
        """The listings that the catalogue may show.

        All that it shows of one comes from its `live` version.
        """
        return self.filter(live__isnull=False, quarantined_at=None).select_related("live", "creator")

    def maintained_by(self, person: User) -> Self:
        return self.filter(Exists(Maintainer.objects.filter(content_object=OuterRef("pk"), user=person)))

    def with_insider(self, person: User) -> Self:
        """Those that this person maintains, or once did."""
        recused = Submission.objects.filter(review__recused=person).values("listing")
        return self.filter(Q(pk__in=Listing.objects.maintained_by(person)) | Q(pk__in=recused))

    def matching(self, words: str) -> Self:
        listings = self
        for word in search_words(words):
            listings = listings.filter(Q(slug__contains=word) | holding(word, "live__"))
        return listings

    def in_category(self, name: str) -> Self:
        return self.filter(_has_category(key=exactjson.storable(name).casefold()))

    def with_figures(self) -> Self:
        def figure(rows: Any, aggregate: Any) -> Subquery:
            own = rows.filter(listing=OuterRef("pk")).order_by().values("listing")
            return Subquery(own.annotate(figure=aggregate).values("figure"))

        return self.annotate(
            installs=Coalesce(figure(Installation.objects.filter(removed_at=None), Count("pk")), 0),
            rating=figure(Rating.objects, Avg("stars")),
            rating_count=Coalesce(figure(Rating.objects, Count("pk")), 0),
        )


def search_words(typed: str) -> list[str]:
    return names.fold(exactjson.storable(typed[:1000])).split()[:10]


def holding(word: str, through: str = "") -> Q:
    """Match the submissions that hold a folded word. A server of an older version leaves no folded text."""
    return Q(**{f"{through}search_text__contains": word}) | Q(**{f"{through}name__icontains": word})


def _has_category(**lookup: str) -> Exists:
    return Exists(Category.objects.filter(submission=OuterRef("live"), **lookup))


class Listing(models.Model):
    """An entry in the marketplace, named by its slug. Lock it before changing it or any of its versions."""

    slug = models.CharField(max_length=50, unique=True)
    creator = models.ForeignKey(User, models.PROTECT, related_name="listings")
    live = models.ForeignKey(
        "Submission", models.PROTECT, null=True, related_name="+", help_text="The newest approved version."
    )
    featured = models.BooleanField(default=False)
    quarantined_at = models.DateTimeField(null=True)
    quarantine_reason = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    objects = ListingQuerySet.as_manager()

    class Meta:
        ordering = ["slug"]
        default_permissions = ["view"]
        permissions = [("maintain_listing", "Can submit versions of this listing")]

    def __str__(self) -> str:
        return self.slug

    def get_absolute_url(self) -> str:
        return reverse("marketplace:listing", args=[self.slug])

    @property
    def url(self) -> str:
        return base_url() + self.get_absolute_url()

    @property
    def is_quarantined(self) -> bool:
        return self.quarantined_at is not None

    @property
    def is_public(self) -> bool:
        return bool(self.live_id) and not self.is_quarantined

    @property
    def maintainers(self) -> models.QuerySet[User]:
        return User.objects.filter(pk__in=Maintainer.objects.filter(content_object=self).values("user"))

    @property
    def insiders(self) -> models.QuerySet[User]:
        """Its current and former maintainers. None of them may moderate it."""
        earlier = Review.recused.through.objects.filter(review__in=self.submissions.values("review"))
        return User.objects.filter(Q(pk__in=self.maintainers) | Q(pk__in=earlier.values("user")))

    @property
    def approved(self) -> models.QuerySet["Submission"]:
        return self.submissions.filter(state=Submission.State.APPROVED)


class Maintainer(UserObjectPermissionBase):
    content_object = models.ForeignKey(Listing, models.CASCADE)


class Submission(models.Model):
    """One numbered version of a listing.

    Its content never changes, so it is exactly what a moderator decided on.
    """

    class State(models.TextChoices):
        PENDING = "pending", "Waiting for a moderator"
        APPROVED = "approved"
        CHANGES_REQUESTED = "changes_requested", "Changes requested"
        REJECTED = "rejected"
        EXPIRED = "expired"
        WITHDRAWN = "withdrawn"
        CANCELLED = "cancelled"
        REVOKED = "revoked"

    id = models.UUIDField(primary_key=True, default=uuid4, editable=False)
    listing = models.ForeignKey(Listing, models.PROTECT, related_name="submissions", db_index=False)
    version = models.PositiveIntegerField()
    submitter = models.ForeignKey(User, models.PROTECT, related_name="+")
    review = models.OneToOneField(Review, models.PROTECT, related_name="+")
    name = models.CharField(max_length=100)
    summary = models.CharField(max_length=300, blank=True)
    description = models.TextField(blank=True)
    categories = ExactJSONField(default=list)
    changes = models.TextField(blank=True)
    search_text = models.TextField(default="", db_default="", help_text="Its public words, folded.")
    manifest = ExactJSONField()
    findings = ExactJSONField(default=list)
    severity = models.CharField("worst finding", max_length=10, blank=True, choices=Severity)
    state = FSMField(choices=State, default=State.PENDING)
    reason = models.TextField(blank=True, help_text="For its maintainers: why it is in this state.")
    created_at = models.DateTimeField(default=timezone.now)
    decided_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-version"]
        default_permissions = ["view"]
        indexes = [models.Index(fields=["state", "created_at"], name="submission_by_state")]
        constraints = [
            models.UniqueConstraint(fields=["listing", "version"], name="one_submission_a_version"),
            models.UniqueConstraint(
                fields=["listing"], condition=Q(state="pending"), name="one_pending_submission"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.listing} version {self.version}"

    def get_absolute_url(self) -> str:
        return f"{reverse('marketplace:mine', args=[self.listing.slug])}#version-{self.version}"

    @property
    def url(self) -> str:
        return base_url() + self.get_absolute_url()

    @property
    def content(self) -> dict[str, Any]:
        """Its content, in the form in which it could be submitted again."""
        return {"slug": self.listing.slug} | {name: getattr(self, name) for name in CONTENT}

    @cached_property
    def declared(self) -> Manifest:
        return Manifest(**self.manifest)

    @property
    def is_pending(self) -> bool:
        return self.state == self.State.PENDING

    @transition(field=state, source=State.PENDING, target=State.APPROVED)
    def approve(self, reason: str) -> None:
        self._close(reason)

    @transition(field=state, source=State.PENDING, target=State.CHANGES_REQUESTED)
    def request_changes(self, reason: str) -> None:
        self._close(reason)

    @transition(field=state, source=State.PENDING, target=State.REJECTED)
    def reject(self, reason: str) -> None:
        self._close(reason)

    @transition(field=state, source=State.PENDING, target=State.EXPIRED)
    def expire(self, reason: str) -> None:
        self._close(reason)

    @transition(field=state, source=State.PENDING, target=State.WITHDRAWN)
    def withdraw(self, reason: str) -> None:
        self._close(reason)

    @transition(field=state, source=State.PENDING, target=State.CANCELLED)
    def cancel(self, reason: str) -> None:
        self._close(reason)

    @transition(field=state, source=State.APPROVED, target=State.REVOKED)
    def revoke(self, reason: str) -> None:
        self._close(reason)

    def _close(self, reason: str) -> None:
        self.reason, self.decided_at = reason, timezone.now()


class Category(models.Model):
    """A version's category in lower case, for the catalogue to filter by."""

    submission = models.ForeignKey(Submission, models.CASCADE, related_name="+")
    key = models.CharField(max_length=120, db_index=True)

    def __str__(self) -> str:
        return self.key


class Rating(models.Model):
    """A rating has no text, because text would become public without moderation."""

    listing = models.ForeignKey(Listing, models.PROTECT, related_name="ratings", db_index=False)
    person = models.ForeignKey(User, models.PROTECT, related_name="+")
    stars = models.PositiveSmallIntegerField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["listing", "person"], name="one_rating_a_person"),
            models.CheckConstraint(condition=Q(stars__range=(1, 5)), name="one_to_five_stars"),
        ]

    def __str__(self) -> str:
        return f"{self.stars} of 5"


class Report(models.Model):
    """A user's report to the moderators. The listing's maintainers never see it."""

    listing = models.ForeignKey(Listing, models.PROTECT, related_name="reports")
    version = models.PositiveIntegerField(help_text="The one that was live.")
    reporter = models.ForeignKey(User, models.PROTECT, related_name="+")
    reason = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)
    closed_at = models.DateTimeField(null=True)
    closed_by = models.CharField(max_length=150, blank=True)

    class Meta:
        ordering = ["-pk"]
        default_permissions = ["view"]

    def __str__(self) -> str:
        return f"report on {self.listing}"


class Installation(models.Model):
    """A listing under a local name, pinned to one version: a workflow, or an agent that runs elsewhere."""

    name = models.CharField(max_length=60, unique=True)
    listing = models.ForeignKey(Listing, models.PROTECT, related_name="installations")
    submission = models.ForeignKey(Submission, models.PROTECT, related_name="+")
    workflow = models.OneToOneField(Workflow, models.PROTECT, null=True, related_name="+")
    agent = models.OneToOneField(Agent, models.PROTECT, null=True, related_name="+")
    installed_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    removed_at = models.DateTimeField(null=True)
    needs_halting = models.BooleanField(default=False, help_text="Its open work has yet to be cancelled.")

    class Meta:
        ordering = ["name"]
        default_permissions = ["view"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("admin:marketplace_installation_change", args=[self.pk])

    @property
    def contacts(self) -> list[User | None]:
        """Who hears that it has stopped, or can run again."""
        installed = self.workflow or self.agent
        return [self.installed_by, installed.owner if installed else None]

    @property
    def state(self) -> str:
        return self.state_at(self.submission)

    def state_at(self, submission: Submission) -> str:
        """The state of this installation for one version.

        It can differ between open runs, because each keeps the version that it started with.
        """
        if self.removed_at:
            return "removed"
        if self.listing.quarantined_at:
            return "quarantined"
        return "active" if submission.state == Submission.State.APPROVED else "revoked"

    @property
    def upgrade(self) -> Submission | None:
        """The version to move to: a later one, or the fallback for one that was revoked."""
        live = self.listing.live
        is_open = self.listing.is_public and not self.removed_at
        return live if live and live != self.submission and is_open else None


class Pin(models.Model):
    """Links a version that was installed to the workflow version that was made from it."""

    version = models.OneToOneField(Version, models.PROTECT, null=True, related_name="+")
    installation = models.ForeignKey(Installation, models.PROTECT, related_name="pins")
    submission = models.ForeignKey(Submission, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"{self.installation} at {self.submission}"
