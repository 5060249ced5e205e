from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0004_leavers_and_renamed_roles"),
    ]

    operations = [
        migrations.AddField(
            model_name="user",
            name="is_auditor",
            field=models.BooleanField(
                db_default=False,
                default=False,
                help_text="Reads every review, run and event, and can change nothing. Their roles give no vote.",
                verbose_name="auditor",
            ),
        ),
    ]
