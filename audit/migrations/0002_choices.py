from typing import Any

from django.db import migrations, models


def list_choices(apps: Any, schema_editor: Any) -> None:
    choice, columns = apps.get_model("audit", "Choice"), ("type", "subject_type", "actor_kind")
    rows = apps.get_model("audit", "Event").objects.order_by().values_list(*columns).distinct()
    seen = {pair for row in rows for pair in zip(columns, row, strict=True)}
    choice.objects.bulk_create(choice(column=column, value=value) for column, value in seen)


class Migration(migrations.Migration):
    dependencies = [("audit", "0001_initial")]

    operations = [
        migrations.CreateModel(
            name="Choice",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("column", models.CharField(max_length=20)),
                ("value", models.CharField(max_length=50)),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(fields=("column", "value"), name="one_choice_a_value")
                ],
            },
        ),
        migrations.RunPython(list_choices, migrations.RunPython.noop),
    ]
