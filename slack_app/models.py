"""These rows refer to a review without a constraint, since checking one would wait for its lock."""

from uuid import uuid4

from django.core.validators import RegexValidator
from django.db import models
from django.db.models import Q
from django.utils import timezone

from accounts.models import Role, User
from core.fields import ExactJSONField
from core.payloads import payload
from reviews.models import Review


class SlackAccount(models.Model):
    """A person's link to a member of the workspace, or why they have none."""

    person = models.OneToOneField(User, models.CASCADE, related_name="+")
    member_id = models.CharField("member ID", max_length=40, blank=True, db_index=True)
    team_id = models.CharField(max_length=40, blank=True)
    email_digest = models.CharField(max_length=64, blank=True, help_text="Of the address that was checked.")
    problem = models.CharField(max_length=300, blank=True)
    checked_at = models.DateTimeField(null=True)
    is_undone = models.BooleanField(default=False, help_text="Only the person can allow a new link.")
    wants_messages = models.BooleanField(default=True)

    class Meta:
        verbose_name = "Slack account"
        ordering = ["person__username"]

    def __str__(self) -> str:
        return str(self.person)


class SlackChannel(models.Model):
    name = models.CharField(
        max_length=100,
        unique=True,
        validators=[
            RegexValidator(r"\A(#[^\s#<>]+|[CG][A-Z0-9]+)\Z", "Give #its-name, or an ID such as C0123ABCD.")
        ],
        help_text="#its-name, or its ID. Invite the app to it.",
    )
    roles = models.ManyToManyField(Role, related_name="+")
    show_details = models.BooleanField(
        default=False,
        help_text="Everyone in the channel reads each call, also people who may not decide it. "
        "Facts are never shown there.",
    )
    direct_messages = models.BooleanField(
        default=True, help_text="The holders of these roles also get each review in a direct message."
    )
    is_active = models.BooleanField("active", default=True)

    audited = ["name", "role_names", "show_details", "direct_messages", "is_active"]

    class Meta:
        verbose_name = "Slack channel"
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def role_names(self) -> list[str]:
        return [role.name for role in self.roles.all()]


class Change(models.Model):
    """A review has changed, and its posts have not caught up yet."""

    review_id = models.UUIDField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"change of {self.review_id}"


class Post(models.Model):
    """One message, to a person or a channel. It is worded when it is sent, so it holds no payload."""

    id = models.UUIDField(primary_key=True, default=uuid4, editable=False)
    person = models.ForeignKey(User, models.CASCADE, null=True, related_name="+", db_index=False)
    channel = models.ForeignKey(SlackChannel, models.CASCADE, null=True, related_name="posts")
    is_digest = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)

    # Where it is, once Slack has taken it
    member_id = models.CharField(max_length=40, blank=True)
    conversation = models.CharField(max_length=40, blank=True)
    ts = models.CharField(max_length=40, blank=True)
    posted_at = models.DateTimeField(null=True)
    fingerprint = models.CharField(max_length=64, blank=True, help_text="Of what it says now.")

    # Sending it, or sending it again
    revision = models.PositiveIntegerField(default=1, help_text="Grows when it may have become untrue.")
    due_at = models.DateTimeField(null=True, default=timezone.now)
    leased_until = models.DateTimeField(null=True)
    failing_since = models.DateTimeField(null=True)
    error = models.CharField(max_length=200, blank=True)

    class Meta:
        default_permissions = ()
        indexes = [
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="slack_post_due"),
            models.Index(fields=["person", "channel", "created_at"], name="slack_post_by_addressee"),
        ]

    def __str__(self) -> str:
        return f"post to {self.person or self.channel}"


class PostItem(models.Model):
    """A review that a post is about. A digest has several."""

    post = models.ForeignKey(Post, models.CASCADE, related_name="items")
    review = models.ForeignKey(Review, models.CASCADE, related_name="+", db_constraint=False)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.review_id} in {self.post_id}"


class Click(models.Model):
    """A pressed button or a submitted form. It is stored before Slack gets its acknowledgement."""

    key = models.CharField(max_length=64, unique=True, help_text="A digest, by which a repeat is known.")
    team_id = models.CharField(max_length=40)
    member_id = models.CharField(max_length=40)
    member_team_id = models.CharField(max_length=40)
    conversation = models.CharField(max_length=40, blank=True)
    message_ts = models.CharField(max_length=40, blank=True, help_text="Which message had the button.")
    trigger_id = models.CharField(max_length=200, blank=True)
    action = models.CharField(max_length=100)
    review = models.ForeignKey(Review, models.CASCADE, null=True, related_name="+", db_constraint=False)
    post_id = models.UUIDField()
    payload_hash = models.CharField(max_length=64)
    typed = payload(ExactJSONField(null=True, help_text="A form's values. Null for a button."))
    reply = payload(models.TextField(blank=True, help_text="A refusal that Slack has not taken yet."))
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    due_at = models.DateTimeField(null=True, default=timezone.now)
    started_at = models.DateTimeField(null=True, help_text="When a worker first took it.")
    is_handled = models.BooleanField(default=False)

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="slack_click_due")]

    def __str__(self) -> str:
        return f"{self.action} by {self.member_id}"
