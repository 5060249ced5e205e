from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0006_gateway"),
        ("notifications", "0003_leases"),
        ("reviews", "0015_batch"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddIndex(
            model_name="review",
            index=models.Index(
                condition=models.Q(("earlier__isnull", False)), fields=["earlier"], name="review_by_earlier"
            ),
        ),
    ]
