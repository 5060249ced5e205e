import django.utils.timezone
from django.db import migrations, models

import core.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Link",
            fields=[
                ("position", models.BigIntegerField(primary_key=True, serialize=False)),
                ("event_id", models.BigIntegerField(unique=True)),
                ("digest", models.CharField(max_length=64)),
            ],
            options={
                "ordering": ["position"],
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, verbose_name="time")),
                ("type", models.CharField(max_length=50)),
                ("subject_type", models.CharField(max_length=30)),
                ("subject_id", models.CharField(max_length=40)),
                ("actor_kind", models.CharField(max_length=20)),
                ("actor_id", models.CharField(blank=True, max_length=40)),
                ("actor_name", models.CharField(max_length=200, verbose_name="actor")),
                ("data", core.fields.ExactJSONField(default=dict)),
                ("sealed", models.BooleanField(default=False, help_text="It is in the chain.")),
            ],
            options={
                "ordering": ["pk"],
                "default_permissions": ["view"],
                "indexes": [
                    models.Index(fields=["subject_id", "id"], name="event_by_subject"),
                    models.Index(condition=models.Q(("sealed", False)), fields=["id"], name="event_unsealed"),
                ],
            },
        ),
    ]
