from typing import Any

from django.db import migrations, models

from core import names


def fold_texts(apps: Any, schema_editor: Any) -> None:
    submissions = apps.get_model("marketplace", "Submission").objects
    for pk in list(submissions.values_list("pk", flat=True)):
        own = submissions.filter(pk=pk)
        *texts, categories = own.values_list("name", "summary", "description", "categories").get()
        own.update(search_text=names.fold(" ".join([*texts, *categories])))


class Migration(migrations.Migration):
    dependencies = [("marketplace", "0001_initial")]

    operations = [
        migrations.AddField(
            model_name="submission",
            name="search_text",
            field=models.TextField(db_default="", default="", help_text="Its public words, folded."),
        ),
        migrations.RunPython(fold_texts, migrations.RunPython.noop),
    ]
