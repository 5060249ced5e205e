from typing import Any

from django.db import migrations


def count_again(apps: Any, schema_editor: Any) -> None:
    """Earlier counts hold denials together with allows. A worker replaces each that is not final."""
    apps.get_model("insights", "DayCount").objects.update(is_final=False)


class Migration(migrations.Migration):
    dependencies = [("insights", "0001_initial")]

    operations = [migrations.RunPython(count_again, migrations.RunPython.noop)]
