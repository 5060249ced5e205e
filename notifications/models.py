from uuid import uuid4

from django.core.validators import RegexValidator
from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from accounts.models import Role, User, new_signing_secret
from core import exactjson
from core.fields import validate_name

TEST = "receiver.test"  # The notice that an administrator sends to try a receiver.


class Channel(models.TextChoices):
    EMAIL = "email"
    SLACK = "slack"
    TEAMS = "teams"
    WEBHOOK = "webhook"
    CALLBACK = "callback"


class Receiver(models.Model):
    """A chat, a webhook, or the callbacks of one caller."""

    name = models.CharField(max_length=200, unique=True, validators=[validate_name])
    channel = models.CharField(max_length=20, choices=Channel)
    url = models.CharField(
        "URL",
        max_length=2000,
        validators=[RegexValidator(r"\A(https?://\S+|env:\w+)\Z", "Enter an HTTP URL.")],
    )
    roles = models.ManyToManyField(
        Role, blank=True, help_text="A chat hears of the reviews that go to these."
    )
    events = models.CharField(
        max_length=500,
        blank=True,
        help_text="For a webhook: patterns such as review.approved, run.*. Empty means all.",
    )
    signing_secret = models.CharField(max_length=100, default=new_signing_secret, editable=False)
    # After a rotation, the secret before it signs too, so that the receiver can switch without a gap.
    previous_secret = models.CharField(max_length=100, default="", db_default="", editable=False)
    previous_secret_until = models.DateTimeField(null=True, editable=False)
    paused_until = models.DateTimeField(null=True, editable=False, help_text="As its Retry-After asked.")
    is_active = models.BooleanField("active", default=True)

    audited = ["name", "channel", "address", "role_names", "events", "is_active"]

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def patterns(self) -> list[str]:
        return self.events.replace(",", " ").split() or ["*"]

    @property
    def role_names(self) -> list[str]:
        return [role.name for role in self.roles.all()]

    @property
    def address(self) -> str:
        """A digest of `url` for the audit trail, because a chat's URL is a credential."""
        return exactjson.digest(self.url)[:12]


class Delivery(models.Model):
    """One notice for one recipient. It is worded when it is sent, so it holds no payload."""

    class State(models.TextChoices):
        PENDING = "pending"
        SENT = "sent"
        SKIPPED = "skipped", "No longer due"
        FAILED = "failed"

    id = models.UUIDField(primary_key=True, default=uuid4, editable=False)
    notice = models.CharField(max_length=50)
    subject_id = models.CharField(max_length=40, db_index=True)
    channel = models.CharField(max_length=20, choices=Channel, default=Channel.EMAIL)
    recipient = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    receiver = models.ForeignKey(Receiver, models.PROTECT, null=True, related_name="+", db_index=False)
    url = models.TextField(blank=True, help_text="A callback's.")
    in_digest = models.BooleanField(default=False)
    state = models.CharField(max_length=10, choices=State, default=State.PENDING)
    attempts = models.PositiveIntegerField(default=0)
    maybe_sent = models.BooleanField(
        default=False, db_default=False, help_text="A mail server got a copy, and did not confirm it."
    )
    error = models.TextField("last error", blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    due_at = models.DateTimeField(default=timezone.now)
    leased_until = models.DateTimeField(null=True, help_text="Equal to `due_at` while a worker sends it.")
    sent_at = models.DateTimeField(null=True)

    class Meta:
        verbose_name_plural = "deliveries"
        indexes = [
            models.Index(fields=["due_at"], condition=Q(state="pending"), name="delivery_due"),
            models.Index(fields=["created_at"], name="delivery_by_time"),
            models.Index(fields=["recipient", "receiver", "created_at"], name="delivery_by_addressee"),
        ]

    def __str__(self) -> str:
        return f"{self.notice} to {self.recipient or self.receiver}"

    def get_absolute_url(self) -> str:
        return reverse("admin:notifications_delivery_change", args=[self.pk])

    @property
    def status(self) -> str:
        """Its state in words. A pending one is told apart by how it is going."""
        if self.state != self.State.PENDING:
            return self.get_state_display()
        if self.leased_until == self.due_at:
            return "Sending"
        return "Failing" if self.error else "Queued"
