from collections.abc import Sequence
from uuid import uuid4

from django.conf import settings
from django.core.mail import EmailMessage
from django.core.mail.backends.base import BaseEmailBackend
from django.utils import timezone


class EmailBackend(BaseEmailBackend):
    """With no mail server, each message becomes an .eml file that a mail program can open."""

    def send_messages(self, email_messages: Sequence[EmailMessage]) -> int:
        folder = settings.SECONDKEY_HOME / "mail"
        folder.mkdir(exist_ok=True)
        for message in email_messages:
            name = f"{timezone.now():%Y%m%d-%H%M%S}-{uuid4().hex[:8]}.eml"
            (folder / name).write_bytes(message.message().as_bytes())
        return len(email_messages)
