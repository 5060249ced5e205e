"""The email tool. Unlike a notice it is sent at most once, so it does not go through the outbox."""

from contextlib import suppress
from smtplib import SMTPRecipientsRefused, SMTPResponseException
from typing import Any

from django.core import mail
from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from core import exactjson
from core.outbound import NeverLeft, Refused, Unclear
from tools.runners.base import Call

ADDRESSES = {"type": ["string", "array"], "items": {"type": "string"}, "maxItems": 50}
SCHEMA = {
    "type": "object",
    "required": ["to", "subject", "body"],
    "additionalProperties": False,
    "properties": {
        "to": ADDRESSES | {"minItems": 1, "description": "An address, or a list of them."},
        "cc": ADDRESSES,
        "subject": {"type": "string", "maxLength": 900},
        "body": {"type": "string", "description": "Plain text."},
    },
}


def run(call: Call) -> dict[str, Any]:
    to, cc = _addresses(call.input["to"]), _addresses(call.input.get("cc", []))
    subject = " ".join(exactjson.storable(call.input["subject"]).splitlines())
    connection = mail.get_connection()
    message = mail.EmailMessage(
        subject, exactjson.storable(call.input["body"]), to=to, cc=cc, connection=connection
    )
    try:
        connection.open()
    except OSError as error:
        raise NeverLeft(f"Could not reach the mail server: {error}") from None
    try:
        refused = _send(message)
    except (SMTPRecipientsRefused, SMTPResponseException) as error:
        codes = (
            [c for c, _ in error.recipients.values()] if hasattr(error, "recipients") else [error.smtp_code]
        )
        raise (NeverLeft if max(codes) < 500 else Refused)(f"The mail server refused it: {error}") from None
    except OSError as error:
        raise Unclear(f"The mail server went away in mid-send: {error}") from None
    finally:
        with suppress(OSError):
            connection.close()
    return {"to": to, "cc": cc, "subject": subject} | ({"refused": refused} if refused else {})


def _send(message: Any) -> list[str]:
    """The addresses that the server refused while it took others. Django's backend drops that answer."""
    refused: dict[str, Any] = {}
    if smtp := getattr(message.connection, "connection", None):
        sendmail = smtp.sendmail
        smtp.sendmail = lambda *details: refused.update(sendmail(*details))
    message.send()
    return list(refused)


def _addresses(given: str | list[str]) -> list[str]:
    addresses = [given] if isinstance(given, str) else given
    for address in addresses:
        try:
            validate_email(address)
        except ValidationError:
            raise Refused(f"{address[:100]!r} is not one email address.") from None
    return addresses
