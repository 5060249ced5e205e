import django.contrib.auth.models
import django.contrib.auth.validators
import django.db.models.deletion
import django.db.models.functions.text
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import accounts.models
import core.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
    ]

    operations = [
        migrations.CreateModel(
            name="Role",
            fields=[],
            options={
                "ordering": ["name"],
                "proxy": True,
                "indexes": [],
                "constraints": [],
            },
            bases=("auth.group",),
            managers=[
                ("objects", django.contrib.auth.models.GroupManager()),
            ],
        ),
        migrations.CreateModel(
            name="User",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("password", models.CharField(max_length=128, verbose_name="password")),
                ("last_login", models.DateTimeField(blank=True, null=True, verbose_name="last login")),
                (
                    "username",
                    models.CharField(
                        max_length=150,
                        unique=True,
                        validators=[django.contrib.auth.validators.UnicodeUsernameValidator()],
                    ),
                ),
                ("name", models.CharField(blank=True, max_length=150, verbose_name="full name")),
                ("email", models.EmailField(blank=True, help_text="Notices go here.", max_length=254)),
                (
                    "is_active",
                    models.BooleanField(
                        default=True,
                        help_text="An inactive person cannot sign in, and their keys stop working.",
                        verbose_name="active",
                    ),
                ),
                (
                    "is_superuser",
                    models.BooleanField(
                        default=False,
                        help_text="Configures Secondkey. Decides nothing without a role.",
                        verbose_name="administrator",
                    ),
                ),
                (
                    "is_outsider",
                    models.BooleanField(
                        default=False,
                        help_text="They signed up by themselves, so nobody vouches for their name. They can hold no role.",
                        verbose_name="outside submitter",
                    ),
                ),
                (
                    "wants_digest",
                    models.BooleanField(
                        default=False,
                        help_text="One email an hour for new reviews. Urgent ones still come at once.",
                        verbose_name="hourly digest",
                    ),
                ),
                (
                    "time_zone",
                    models.CharField(
                        default="UTC", help_text="For emails. Pages follow the browser.", max_length=50
                    ),
                ),
                (
                    "away_until",
                    models.DateTimeField(blank=True, help_text="Until then they get no notices.", null=True),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "deputy",
                    models.ForeignKey(
                        blank=True,
                        help_text="Decides in their place, with their roles, while they are away.",
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "groups",
                    models.ManyToManyField(
                        blank=True,
                        help_text="The groups this user belongs to. A user will get all permissions granted to each of their groups.",
                        related_name="user_set",
                        related_query_name="user",
                        to="auth.group",
                        verbose_name="groups",
                    ),
                ),
                (
                    "user_permissions",
                    models.ManyToManyField(
                        blank=True,
                        help_text="Specific permissions for this user.",
                        related_name="user_set",
                        related_query_name="user",
                        to="auth.permission",
                        verbose_name="user permissions",
                    ),
                ),
            ],
            options={
                "verbose_name": "person",
                "verbose_name_plural": "people",
                "ordering": ["username"],
            },
        ),
        migrations.CreateModel(
            name="Agent",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("runs", core.fields.ExactJSONField(blank=True, null=True)),
                (
                    "idempotent",
                    models.BooleanField(
                        default=False,
                        help_text="It is safe to call again, with the same Idempotency-Key, after a crash.",
                    ),
                ),
                (
                    "signing_secret",
                    models.CharField(
                        default=accounts.models.new_signing_secret,
                        editable=False,
                        help_text="Calls over HTTP are signed with this, as Standard Webhooks.",
                        max_length=100,
                    ),
                ),
                (
                    "name",
                    models.CharField(max_length=100, unique=True, validators=[core.fields.validate_name]),
                ),
                ("description", models.TextField(blank=True)),
                (
                    "is_active",
                    models.BooleanField(
                        default=True,
                        help_text="An inactive agent's keys stop working.",
                        verbose_name="active",
                    ),
                ),
                (
                    "is_installed",
                    models.BooleanField(default=False, editable=False, help_text="From the marketplace."),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "owner",
                    models.ForeignKey(
                        blank=True,
                        help_text="Can read this agent's reviews, and is told when one expires.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="agents",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Key",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                ("hint", models.CharField(editable=False, max_length=20, verbose_name="key")),
                (
                    "label",
                    models.CharField(
                        blank=True, help_text="Where it is used, such as “staging”.", max_length=100
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("expires_at", models.DateTimeField(editable=False, null=True)),
                (
                    "last_used_at",
                    models.DateTimeField(editable=False, help_text="To the nearest minute.", null=True),
                ),
                ("revoked_at", models.DateTimeField(editable=False, null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="keys",
                        to="accounts.agent",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="keys",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ["-pk"],
            },
        ),
        migrations.AddConstraint(
            model_name="user",
            constraint=models.UniqueConstraint(
                django.db.models.functions.text.Lower("username"),
                name="username_in_any_case",
                violation_error_message="Someone has that username already, in other letter case.",
            ),
        ),
        migrations.AddConstraint(
            model_name="key",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("agent__isnull", True), ("user__isnull", False)),
                    models.Q(("agent__isnull", False), ("user__isnull", True)),
                    _connector="OR",
                ),
                name="key_has_one_holder",
            ),
        ),
    ]
