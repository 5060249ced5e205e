"""Models whose rows belong to one review."""

from uuid import UUID

from django.db import models
from django.utils import timezone
from guardian.models import UserObjectPermissionBase

from accounts.models import Role, User
from core.db.prepared import Prepared
from core.db.rows import Row
from core.fields import ExactJSONField
from core.payloads import kept, payload


class Seat(Row):
    """The review needs the approval of `count` different holders of `role`.

    After an escalation the earlier roles keep a count of 0, so that they can still read it.
    """

    review = models.ForeignKey("Review", models.CASCADE, related_name="seats", db_index=False)
    role = models.ForeignKey(Role, models.PROTECT, related_name="+")
    count = models.PositiveSmallIntegerField(default=1)

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["review", "role"], name="one_seat_row_a_role")]

    def __str__(self) -> str:
        return f"{self.count} of {self.role}"


@Prepared
def seat_counts(review_id: UUID) -> models.QuerySet[Seat, tuple[int, int]]:
    return Seat.objects.filter(review=review_id).values_list("role", "count")


class Vote(Row):
    """One person's decision on one version. A later version voids it."""

    review = models.ForeignKey("Review", models.CASCADE, related_name="votes", db_index=False)
    voter = models.ForeignKey(User, models.PROTECT, related_name="+")
    version = models.PositiveIntegerField()
    payload_hash = models.CharField(max_length=64, help_text="Of the version that the voter was shown.")
    decision = models.CharField(max_length=50)
    approves = models.BooleanField()
    reason = payload(models.TextField(blank=True))
    internal_note = payload(models.TextField(blank=True))
    in_place_of = kept(ExactJSONField(null=True, help_text="The ids of the people whose seat the voter had."))
    via = models.CharField(max_length=20, null=True, help_text="The chat that it came from.")  # noqa: DJ001
    void = models.BooleanField(default=False, help_text="It stopped counting, though its version stands.")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(
                fields=["review", "version", "voter", "approves"], name="one_vote_a_person"
            )
        ]

    def __str__(self) -> str:
        return f"{self.voter}: {self.decision}"


class Edit(models.Model):
    """The arguments as a reviewer left them. Version 1 is the review's `original_arguments`."""

    review = models.ForeignKey("Review", models.CASCADE, related_name="edits", db_index=False)
    editor = models.ForeignKey(User, models.PROTECT, related_name="+")
    version = models.PositiveIntegerField()
    arguments = payload(ExactJSONField(), purged_to={})

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["review", "version"], name="one_edit_a_version")]

    def __str__(self) -> str:
        return f"version {self.version} by {self.editor}"


class EarlierFacts(models.Model):
    """The facts that went with `payload_hash`, until an edit or a refresh replaced them. Kept as evidence."""

    review = models.ForeignKey("Review", models.CASCADE, related_name="replaced_facts")
    payload_hash = models.CharField(max_length=64)
    facts = payload(ExactJSONField(null=True))
    fact_errors = payload(ExactJSONField(null=True))

    class Meta:
        default_permissions = ()
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"facts of {self.payload_hash}"


class Message(models.Model):
    review = models.ForeignKey("Review", models.CASCADE, related_name="messages")
    person = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    author = models.CharField(max_length=150)
    author_kind = models.CharField(max_length=20)
    text = payload(models.TextField(), purged_to="(removed)")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"message from {self.author}"


class Pass(UserObjectPermissionBase):
    """The permission to decide one review, which `giver` handed to `user` along with their seat."""

    content_object = models.ForeignKey("Review", models.CASCADE, related_name="passes")
    giver = models.ForeignKey(User, models.PROTECT, related_name="+")
