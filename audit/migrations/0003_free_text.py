from django.db import migrations, models

import core.fields


class Migration(migrations.Migration):
    dependencies = [
        ("audit", "0002_choices"),
    ]

    operations = [
        migrations.AddField(
            model_name="event",
            name="text",
            field=core.fields.ExactJSONField(null=True),
        ),
        migrations.AddField(
            model_name="event",
            name="text_removed_by",
            field=models.BigIntegerField(help_text="The id of the event that says so.", null=True),
        ),
        migrations.AddField(
            model_name="event",
            name="text_salt",
            field=models.CharField(max_length=32, null=True),
        ),
    ]
