from django.db import migrations, models

import accounts.models
import core.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Database",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    models.CharField(max_length=100, unique=True, validators=[core.fields.validate_name]),
                ),
                ("url", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Tool",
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
                    models.CharField(max_length=200, unique=True, validators=[core.fields.validate_name]),
                ),
                ("description", models.TextField(blank=True)),
                (
                    "summary",
                    models.CharField(
                        blank=True,
                        help_text="One line for reviewers: Refund {{amount}} on order {{order_id}}",
                        max_length=300,
                    ),
                ),
                ("schema", core.fields.ExactJSONField(blank=True, null=True)),
                ("identity", core.fields.ExactJSONField(blank=True, null=True)),
                ("secret_fields", core.fields.ExactJSONField(blank=True, null=True)),
                (
                    "requires_approval",
                    models.BooleanField(default=False, help_text="Every call goes to a person."),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
    ]
