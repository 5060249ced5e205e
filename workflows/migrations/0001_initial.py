import uuid

import django.core.validators
import django.db.models.deletion
import django.utils.timezone
import django_fsm
from django.conf import settings
from django.db import migrations, models

import core.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        ("notifications", "0001_initial"),
        ("reviews", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Version",
            fields=[
                (
                    "id",
                    models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False),
                ),
                ("number", models.PositiveIntegerField()),
                ("definition", core.fields.ExactJSONField()),
                (
                    "trusted",
                    models.BooleanField(help_text="An operator wrote it, so its fixed hosts may be private."),
                ),
                ("created_by", models.CharField(max_length=200)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                "ordering": ["-number"],
            },
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                (
                    "id",
                    models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False),
                ),
                (
                    "pinned",
                    core.fields.ExactJSONField(
                        default=dict, help_text="The version of each sub-workflow, by name."
                    ),
                ),
                (
                    "root_id",
                    models.UUIDField(db_index=True, help_text="The outermost run, which may be this one."),
                ),
                ("on_behalf_of", models.CharField(blank=True, max_length=254)),
                ("idempotency_key", models.CharField(blank=True, max_length=255)),
                ("callback_url", models.TextField(blank=True)),
                ("distinct_in", models.CharField(blank=True, max_length=40)),
                ("path", models.TextField(blank=True, help_text="The steps of outer runs that lead to it.")),
                (
                    "state",
                    django_fsm.FSMField(
                        choices=[
                            ("running", "Running"),
                            ("waiting", "Waiting"),
                            ("blocked", "Blocked"),
                            ("completed", "Completed"),
                            ("rejected", "Rejected"),
                            ("expired", "Expired"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="running",
                        max_length=50,
                    ),
                ),
                ("revision", models.PositiveIntegerField(default=0)),
                ("input", core.fields.ExactJSONField(default=dict)),
                ("output", core.fields.ExactJSONField(null=True)),
                ("error", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("updated_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "purged_at",
                    models.DateTimeField(help_text="When retention removed its payloads.", null=True),
                ),
                (
                    "agent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="runs_started",
                        to="accounts.agent",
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
                    "requester",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "starter",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "default_permissions": ["view"],
            },
        ),
        migrations.CreateModel(
            name="Step",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                ("round", models.PositiveSmallIntegerField(default=1)),
                ("superseded", models.BooleanField(default=False)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("pending", "Not started"),
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("waiting", "Waiting"),
                            ("unknown", "Outcome unknown"),
                            ("blocked", "Blocked"),
                            ("succeeded", "Succeeded"),
                            ("skipped", "Skipped"),
                            ("rejected", "Rejected"),
                            ("expired", "Expired"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="pending",
                        max_length=10,
                    ),
                ),
                ("exit", models.CharField(blank=True, max_length=10)),
                ("feedback", models.TextField(blank=True)),
                ("input", core.fields.ExactJSONField(null=True)),
                ("output", core.fields.ExactJSONField(null=True)),
                ("error", models.TextField(blank=True)),
                (
                    "attempt",
                    models.PositiveIntegerField(
                        default=0, help_text="The latest. Only its worker may write."
                    ),
                ),
                ("attempts_left", models.PositiveSmallIntegerField(default=0)),
                (
                    "due_at",
                    models.DateTimeField(
                        help_text="When it is next tried, or when its lease ends.", null=True
                    ),
                ),
                ("parked", models.BooleanField(default=False, help_text="The stop switch put it off.")),
                ("started_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "review",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="reviews.review",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="steps",
                        to="workflows.run",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="run",
            name="parent_step",
            field=models.OneToOneField(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="sub_run",
                to="workflows.step",
            ),
        ),
        migrations.CreateModel(
            name="Attempt",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                ("idempotent", models.BooleanField(help_text="As was declared when it started.")),
                (
                    "unclear",
                    models.BooleanField(default=False, help_text="It ended in a way that hides its outcome."),
                ),
                ("error", models.TextField(blank=True)),
                ("started_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("finished_at", models.DateTimeField(null=True)),
                (
                    "step",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="attempts",
                        to="workflows.step",
                    ),
                ),
            ],
            options={
                "ordering": ["number"],
            },
        ),
        migrations.AddField(
            model_name="run",
            name="version",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="workflows.version",
            ),
        ),
        migrations.CreateModel(
            name="Workflow",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    models.CharField(
                        max_length=100,
                        unique=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[A-Za-z0-9_][A-Za-z0-9_.-]*\\Z", "Use letters, digits, _, - and a dot."
                            )
                        ],
                    ),
                ),
                ("description", models.TextField(blank=True)),
                (
                    "restricted",
                    models.BooleanField(
                        default=False,
                        help_text="Only those named here may start it. Otherwise every agent and role holder may.",
                    ),
                ),
                (
                    "installed_as",
                    models.CharField(
                        blank=True,
                        editable=False,
                        help_text="If it is from the marketplace: its name, or for a sub-agent its parent's.",
                        max_length=100,
                    ),
                ),
                (
                    "current",
                    models.ForeignKey(
                        editable=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="workflows.version",
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        blank=True,
                        help_text="Can edit it and look after its runs, and is told when one goes wrong.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="workflows",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "starting_agents",
                    models.ManyToManyField(blank=True, related_name="+", to="accounts.agent"),
                ),
            ],
            options={
                "ordering": ["name"],
                "permissions": [("start_workflow", "Can start workflow")],
            },
        ),
        migrations.AddField(
            model_name="version",
            name="workflow",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="versions",
                to="workflows.workflow",
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="workflow",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="runs",
                to="workflows.workflow",
            ),
        ),
        migrations.AddIndex(
            model_name="step",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)), fields=["state", "due_at"], name="step_due"
            ),
        ),
        migrations.AddConstraint(
            model_name="step",
            constraint=models.UniqueConstraint(fields=("run", "name", "round"), name="one_step_a_round"),
        ),
        migrations.AddConstraint(
            model_name="attempt",
            constraint=models.UniqueConstraint(fields=("step", "number"), name="one_attempt_a_number"),
        ),
        migrations.AddConstraint(
            model_name="version",
            constraint=models.UniqueConstraint(fields=("workflow", "number"), name="one_version_a_number"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["created_at"], name="run_by_time"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["workflow", "created_at"], name="run_by_workflow"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(condition=models.Q(("finished_at", None)), fields=["state"], name="run_open"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("state", "blocked")), fields=["created_at"], name="run_blocked"
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("idempotency_key", ""), _negated=True),
                fields=("workflow", "agent", "idempotency_key"),
                name="one_run_a_agent_key",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("idempotency_key", ""), _negated=True),
                fields=("workflow", "starter", "idempotency_key"),
                name="one_run_a_starter_key",
            ),
        ),
    ]
