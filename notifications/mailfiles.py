from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from uuid import uuid4

from django.conf import settings
from django.core.mail import EmailMessage
from django.core.mail.backends.base import BaseEmailBackend
from django.utils import timezone

STAMP = "%Y%m%d-%H%M%S"


def saved(*, before: datetime | None = None) -> list[Path]:
    """The files that this machine has written. A name begins with the second in which it was."""
    files = (settings.SECONDKEY_HOME / "mail").glob("[0-9]*.eml")
    return sorted(
        file for file in files if before is None or file.name.rpartition("-")[0] <= f"{before:{STAMP}}"
    )


class EmailBackend(BaseEmailBackend):
    """With no mail server, each message becomes an .eml file that a mail program can open."""

    def send_messages(self, email_messages: Sequence[EmailMessage]) -> int:
        folder = settings.SECONDKEY_HOME / "mail"
        folder.mkdir(exist_ok=True)
        for message in email_messages:
            name = f"{timezone.now():{STAMP}}-{uuid4().hex[:8]}.eml"
            (folder / name).write_bytes(message.message().as_bytes())
        return len(email_messages)
