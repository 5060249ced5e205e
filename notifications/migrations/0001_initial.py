import uuid

import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import accounts.models
import core.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Receiver",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    models.CharField(max_length=200, unique=True, validators=[core.fields.validate_name]),
                ),
                (
                    "channel",
                    models.CharField(
                        choices=[
                            ("email", "Email"),
                            ("slack", "Slack"),
                            ("teams", "Teams"),
                            ("webhook", "Webhook"),
                            ("callback", "Callback"),
                        ],
                        max_length=20,
                    ),
                ),
                (
                    "url",
                    models.CharField(
                        max_length=2000,
                        validators=[
                            django.core.validators.RegexValidator("\\Ahttps?://\\S+\\Z", "Enter an HTTP URL.")
                        ],
                        verbose_name="URL",
                    ),
                ),
                (
                    "events",
                    models.CharField(
                        blank=True,
                        help_text="For a webhook: patterns such as review.approved, run.*. Empty means all.",
                        max_length=500,
                    ),
                ),
                (
                    "signing_secret",
                    models.CharField(
                        default=accounts.models.new_signing_secret, editable=False, max_length=100
                    ),
                ),
                ("is_active", models.BooleanField(default=True, verbose_name="active")),
                (
                    "roles",
                    models.ManyToManyField(
                        blank=True,
                        help_text="A chat hears of the reviews that go to these.",
                        to="accounts.role",
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                (
                    "id",
                    models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False),
                ),
                ("notice", models.CharField(max_length=50)),
                ("subject_id", models.CharField(db_index=True, max_length=40)),
                (
                    "channel",
                    models.CharField(
                        choices=[
                            ("email", "Email"),
                            ("slack", "Slack"),
                            ("teams", "Teams"),
                            ("webhook", "Webhook"),
                            ("callback", "Callback"),
                        ],
                        default="email",
                        max_length=20,
                    ),
                ),
                ("url", models.TextField(blank=True, help_text="A callback's.")),
                ("in_digest", models.BooleanField(default=False)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("sent", "Sent"),
                            ("skipped", "No longer due"),
                            ("failed", "Failed"),
                        ],
                        default="pending",
                        max_length=10,
                    ),
                ),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("error", models.TextField(blank=True, verbose_name="last error")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("due_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("sent_at", models.DateTimeField(null=True)),
                (
                    "recipient",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "receiver",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="notifications.receiver",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "deliveries",
                "indexes": [
                    models.Index(
                        condition=models.Q(("state", "pending")), fields=["due_at"], name="delivery_due"
                    ),
                    models.Index(fields=["created_at"], name="delivery_by_time"),
                    models.Index(
                        fields=["recipient", "receiver", "created_at"], name="delivery_by_addressee"
                    ),
                ],
            },
        ),
    ]
