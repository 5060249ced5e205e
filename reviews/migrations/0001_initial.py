import uuid

import django.db.models.deletion
import django.utils.timezone
import django_fsm
from django.conf import settings
from django.db import migrations, models

import core.fields
import reviews.models.review


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        ("auth", "0012_alter_user_first_name_max_length"),
        ("notifications", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Review",
            fields=[
                (
                    "id",
                    models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("action", "An agent's call"),
                            ("question", "An agent's question"),
                            ("step", "A workflow's call"),
                            ("approval", "A workflow's approval step"),
                            ("submission", "A version for the marketplace"),
                        ],
                        default="action",
                        max_length=20,
                    ),
                ),
                ("revision", models.PositiveIntegerField(default=1, help_text="Grows with every change.")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("updated_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "due_at",
                    models.DateTimeField(
                        help_text="When time alone will next change this review.", null=True
                    ),
                ),
                ("subject_type", models.CharField(blank=True, max_length=20)),
                ("subject_id", models.CharField(blank=True, max_length=40)),
                ("agent_name", models.CharField(max_length=100, verbose_name="agent")),
                (
                    "proposer",
                    models.CharField(
                        help_text="The agent or workflow, apart from any namesake.", max_length=120
                    ),
                ),
                ("on_behalf_of", models.CharField(blank=True, max_length=254)),
                ("requester_handle", models.TextField(blank=True)),
                ("run_id", models.CharField(blank=True, max_length=200)),
                ("node_id", models.CharField(blank=True, max_length=200)),
                ("idempotency_key", models.CharField(blank=True, max_length=255)),
                ("callback_url", models.TextField(blank=True)),
                ("checkpoint", core.fields.ExactJSONField(null=True)),
                ("tool", models.CharField(max_length=200)),
                ("summary", models.TextField()),
                ("arguments", core.fields.ExactJSONField(default=dict)),
                (
                    "original_arguments",
                    core.fields.ExactJSONField(help_text="Set by the first edit.", null=True),
                ),
                ("instructions", models.TextField(blank=True)),
                ("reasoning", models.TextField(blank=True)),
                ("context", core.fields.ExactJSONField(null=True)),
                ("metadata", core.fields.ExactJSONField(null=True)),
                (
                    "options",
                    core.fields.ExactJSONField(help_text="Null means a plain approve or reject.", null=True),
                ),
                ("response_schema", core.fields.ExactJSONField(null=True)),
                (
                    "run_secrets",
                    core.fields.ExactJSONField(
                        help_text="Values that other steps of its run treat as secret.", null=True
                    ),
                ),
                ("secret_fields", core.fields.ExactJSONField(null=True)),
                ("editable", models.BooleanField(default=True)),
                (
                    "edit_schema",
                    core.fields.ExactJSONField(
                        help_text="The agent's, which only an edit must fit.", null=True
                    ),
                ),
                ("version", models.PositiveIntegerField(default=1)),
                ("salt", models.CharField(default=reviews.models.review.new_salt, max_length=32)),
                ("payload_hash", models.CharField(max_length=64)),
                ("rule", models.CharField(blank=True, max_length=100)),
                ("rule_reason", models.TextField(blank=True)),
                ("rule_error", models.TextField(blank=True)),
                (
                    "fingerprint",
                    models.CharField(blank=True, help_text="Of the call as it was proposed.", max_length=64),
                ),
                (
                    "identity",
                    models.CharField(
                        blank=True, help_text="Of the thing that the call concerns.", max_length=64
                    ),
                ),
                ("confined", models.BooleanField(default=False, help_text="What proposed it has a guard.")),
                ("hold_run", models.BooleanField(default=False)),
                ("urgent", models.BooleanField(default=False)),
                ("remind_every", models.DurationField(null=True)),
                ("remind_at", models.DateTimeField(null=True)),
                (
                    "stranded",
                    models.BooleanField(default=False, help_text="Too few people are at hand to decide it."),
                ),
                (
                    "needs_routing",
                    models.BooleanField(default=False, help_text="People have changed since it was routed."),
                ),
                (
                    "state",
                    django_fsm.FSMField(
                        choices=[
                            ("pending", "Pending"),
                            ("approved", "Approved"),
                            ("rejected", "Rejected"),
                            ("expired", "Expired"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="pending",
                        max_length=50,
                    ),
                ),
                ("timeout_seconds", models.PositiveIntegerField(help_text="As the agent asked.", null=True)),
                ("expires_at", models.DateTimeField()),
                (
                    "on_timeout",
                    models.CharField(
                        choices=[("expire", "Expire"), ("escalate", "Escalate"), ("approve", "Approve")],
                        default="expire",
                        max_length=10,
                    ),
                ),
                ("escalate_to", core.fields.ExactJSONField(null=True)),
                (
                    "channels",
                    core.fields.ExactJSONField(
                        help_text="Where it is announced. Null means email.", null=True
                    ),
                ),
                ("allow_self_approval", models.BooleanField(default=False)),
                (
                    "distinct_in",
                    models.CharField(
                        blank=True, help_text="Within it, a person approves one level.", max_length=40
                    ),
                ),
                ("level", models.TextField(blank=True)),
                (
                    "undo",
                    models.DurationField(help_text="How long an approval can be taken back.", null=True),
                ),
                (
                    "release_at",
                    models.DateTimeField(help_text="When the approval that it has takes effect.", null=True),
                ),
                ("answer", core.fields.ExactJSONField(null=True)),
                ("decision", models.CharField(blank=True, max_length=50)),
                ("reason", models.TextField(blank=True)),
                ("allow_retry", models.BooleanField(default=False)),
                ("decided_by", models.CharField(blank=True, max_length=200)),
                ("decided_by_kind", models.CharField(blank=True, max_length=20)),
                ("decided_at", models.DateTimeField(null=True)),
                (
                    "execution",
                    django_fsm.FSMField(
                        choices=[
                            ("unclaimed", "Not run yet"),
                            ("claimed", "Running"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("unknown", "Outcome unknown"),
                            ("void", "Never ran"),
                        ],
                        default="unclaimed",
                        max_length=50,
                    ),
                ),
                ("run_by_server", models.BooleanField(default=False)),
                ("claim_digest", models.CharField(blank=True, max_length=64)),
                ("claimed_at", models.DateTimeField(null=True)),
                ("result", core.fields.ExactJSONField(null=True)),
                (
                    "settled_by",
                    models.CharField(
                        blank=True, help_text="Who resolved an unknown outcome.", max_length=150
                    ),
                ),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "purged_at",
                    models.DateTimeField(help_text="When retention removed its payloads.", null=True),
                ),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="reviews",
                        to="accounts.agent",
                    ),
                ),
                (
                    "barred",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "callback",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="notifications.receiver",
                    ),
                ),
                (
                    "earlier",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="reviews.review",
                    ),
                ),
                (
                    "recused",
                    models.ManyToManyField(
                        help_text="For a submission: its maintainers.",
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "requester",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "starter",
                    models.ForeignKey(
                        db_index=False,
                        help_text="Of its run.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "permissions": [("decide_review", "Can decide this review")],
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="PolicyVersion",
            fields=[
                (
                    "id",
                    models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False),
                ),
                ("number", models.PositiveIntegerField(unique=True)),
                ("document", core.fields.ExactJSONField()),
                ("created_by", models.CharField(max_length=200)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "verbose_name": "policy",
                "verbose_name_plural": "policy",
                "ordering": ["-number"],
            },
        ),
        migrations.CreateModel(
            name="Dispatch",
            fields=[
                (
                    "review",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="dispatch",
                        serialize=False,
                        to="reviews.review",
                    ),
                ),
                (
                    "due_at",
                    models.DateTimeField(
                        db_index=True,
                        default=django.utils.timezone.now,
                        help_text="Its next try, or its lease's end.",
                    ),
                ),
                ("attempt", models.PositiveSmallIntegerField(default=0)),
                ("parked", models.BooleanField(default=False, help_text="The stop switch put it off.")),
                ("in_flight", models.BooleanField(default=False)),
                ("idempotent", models.BooleanField(default=False)),
                (
                    "maybe_ran",
                    models.BooleanField(default=False, help_text="An earlier attempt had no clear outcome."),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Edit",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("version", models.PositiveIntegerField()),
                ("arguments", core.fields.ExactJSONField()),
                (
                    "editor",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "review",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="edits",
                        to="reviews.review",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Grant",
            fields=[
                (
                    "id",
                    models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False),
                ),
                ("tool", models.CharField(max_length=200)),
                ("rule", models.CharField(max_length=100)),
                ("run_id", models.CharField(max_length=200)),
                (
                    "node_id",
                    models.CharField(blank=True, help_text="Empty means the whole run.", max_length=200),
                ),
                ("uses", models.PositiveIntegerField(default=0)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("expires_at", models.DateTimeField()),
                ("revoked_at", models.DateTimeField(null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="accounts.agent",
                    ),
                ),
                (
                    "giver",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="grants",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "review",
                    models.ForeignKey(
                        help_text="Given with it.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="reviews.review",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Message",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("author", models.CharField(max_length=150)),
                ("author_kind", models.CharField(max_length=20)),
                ("text", models.TextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "person",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "review",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="messages",
                        to="reviews.review",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Pass",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "content_object",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="passes",
                        to="reviews.review",
                    ),
                ),
                (
                    "giver",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "permission",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="auth.permission"),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Seat",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("count", models.PositiveSmallIntegerField(default=1)),
                (
                    "review",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="seats",
                        to="reviews.review",
                    ),
                ),
                (
                    "role",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="accounts.role"
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Spend",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("account", models.CharField(max_length=64)),
                ("before", core.fields.ExactJSONField()),
                ("after", core.fields.ExactJSONField()),
                ("created_at", models.DateTimeField()),
            ],
            options={
                "indexes": [models.Index(fields=["account", "created_at", "id"], name="spend_by_account")],
            },
        ),
        migrations.CreateModel(
            name="Stop",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("reason", models.TextField(blank=True)),
                ("created_by", models.CharField(max_length=200)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "agent",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="accounts.agent",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Vote",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("version", models.PositiveIntegerField()),
                (
                    "payload_hash",
                    models.CharField(help_text="Of the version that the voter was shown.", max_length=64),
                ),
                ("decision", models.CharField(max_length=50)),
                ("approves", models.BooleanField()),
                ("reason", models.TextField(blank=True)),
                ("internal_note", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "review",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="votes",
                        to="reviews.review",
                    ),
                ),
                (
                    "voter",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.AddIndex(
            model_name="review",
            index=models.Index(fields=["created_at"], name="review_by_time"),
        ),
        migrations.AddIndex(
            model_name="review",
            index=models.Index(fields=["agent", "created_at"], name="review_by_agent"),
        ),
        migrations.AddIndex(
            model_name="review",
            index=models.Index(fields=["run_id"], name="review_by_run"),
        ),
        migrations.AddIndex(
            model_name="review",
            index=models.Index(fields=["requester_handle"], name="review_by_handle"),
        ),
        migrations.AddIndex(
            model_name="review",
            index=models.Index(
                condition=models.Q(("requester__isnull", False)),
                fields=["requester"],
                name="review_by_requester",
            ),
        ),
        migrations.AddIndex(
            model_name="review",
            index=models.Index(
                condition=models.Q(("starter__isnull", False)), fields=["starter"], name="review_by_starter"
            ),
        ),
        migrations.AddIndex(
            model_name="review",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="review_due"
            ),
        ),
        migrations.AddIndex(
            model_name="review",
            index=models.Index(
                condition=models.Q(("state", "pending")),
                fields=["-urgent", "expires_at", "id"],
                name="review_pending",
            ),
        ),
        migrations.AddIndex(
            model_name="review",
            index=models.Index(
                condition=models.Q(("state", "pending")), fields=["agent"], name="review_pending_by_agent"
            ),
        ),
        migrations.AddIndex(
            model_name="review",
            index=models.Index(
                condition=models.Q(("subject_id", ""), _negated=True),
                fields=["subject_id"],
                name="review_by_subject",
            ),
        ),
        migrations.AddIndex(
            model_name="review",
            index=models.Index(
                condition=models.Q(("distinct_in", ""), _negated=True),
                fields=["distinct_in"],
                name="review_by_distinct",
            ),
        ),
        migrations.AddIndex(
            model_name="review",
            index=models.Index(
                condition=models.Q(("remind_at__isnull", False)), fields=["remind_at"], name="review_reminder"
            ),
        ),
        migrations.AddIndex(
            model_name="review",
            index=models.Index(
                condition=models.Q(("needs_routing", True)), fields=["id"], name="review_to_route"
            ),
        ),
        migrations.AddIndex(
            model_name="review",
            index=models.Index(
                condition=models.Q(("decided_by_kind", "person"), ("state", "rejected")),
                fields=["identity", "decided_at"],
                name="review_refused",
            ),
        ),
        migrations.AddIndex(
            model_name="review",
            index=models.Index(
                condition=models.Q(("decided_by_kind", "person"), ("state", "rejected")),
                fields=["fingerprint"],
                name="review_refused_call",
            ),
        ),
        migrations.AddIndex(
            model_name="review",
            index=models.Index(
                condition=models.Q(("decided_by_kind", "person"), ("state", "rejected")),
                fields=["run_id", "tool"],
                name="review_refused_in_run",
            ),
        ),
        migrations.AddIndex(
            model_name="review",
            index=models.Index(
                condition=models.Q(("execution__in", ["unclaimed", "claimed", "unknown"])),
                fields=["identity"],
                name="review_unfinished",
            ),
        ),
        migrations.AddIndex(
            model_name="review",
            index=models.Index(fields=["identity", "created_at"], name="review_by_identity_in_time"),
        ),
        migrations.AddIndex(
            model_name="review",
            index=models.Index(
                condition=models.Q(("execution", "unknown")), fields=["claimed_at"], name="review_unknown"
            ),
        ),
        migrations.AddConstraint(
            model_name="review",
            constraint=models.UniqueConstraint(
                condition=models.Q(("idempotency_key", ""), _negated=True),
                fields=("agent", "idempotency_key"),
                name="one_review_a_key",
            ),
        ),
        migrations.AddConstraint(
            model_name="review",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("state", "approved"), ("execution__in", ["unclaimed", "void"]), _connector="OR"
                ),
                name="no_yes_no_action",
            ),
        ),
        migrations.AddConstraint(
            model_name="edit",
            constraint=models.UniqueConstraint(fields=("review", "version"), name="one_edit_a_version"),
        ),
        migrations.AddIndex(
            model_name="grant",
            index=models.Index(fields=["agent", "run_id"], name="grant_by_run"),
        ),
        migrations.AddConstraint(
            model_name="grant",
            constraint=models.CheckConstraint(
                condition=models.Q(("run_id", ""), _negated=True), name="grant_names_a_run"
            ),
        ),
        migrations.AlterUniqueTogether(
            name="pass",
            unique_together={("user", "permission", "content_object")},
        ),
        migrations.AddConstraint(
            model_name="seat",
            constraint=models.UniqueConstraint(fields=("review", "role"), name="one_seat_row_a_role"),
        ),
        migrations.AddConstraint(
            model_name="vote",
            constraint=models.UniqueConstraint(
                fields=("review", "version", "voter", "approves"), name="one_vote_a_person"
            ),
        ),
    ]
