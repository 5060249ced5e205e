"""The `secondkey` command with its clock set back, so that long deadlines have passed by now."""

from datetime import timedelta

from django.utils import timezone

if __name__ == "__main__":
    now = timezone.now
    timezone.now = lambda: now() - timedelta(days=31)

    from config.cli import main

    main()
