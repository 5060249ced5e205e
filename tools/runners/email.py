"""The email tool. Unlike a notice it is sent at most once, so it does not go through the outbox."""

from smtplib import SMTPDataError, SMTPHeloError, SMTPRecipientsRefused, SMTPSenderRefused
from typing import Any

from django.core import mail
from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from core import exactjson
from core.outbound import CallError, NeverLeft, Refused, Unclear
from notifications import mailfiles, smtp
from tools.runners.base import Invocation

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


def run(call: Invocation) -> dict[str, Any]:
    to, cc = _addresses(call.input["to"]), _addresses(call.input.get("cc", []))
    subject = " ".join(exactjson.storable(call.input["subject"]).splitlines())
    connection = mail.get_connection(timeout=call.timeout)
    message = mail.EmailMessage(
        subject, exactjson.storable(call.input["body"]), to=to, cc=cc, connection=connection
    )
    try:
        connection.open()
    except OSError as error:
        raise NeverLeft(f"Could not reach the mail server: {error}") from None
    try:
        message.send()
    except OSError as error:
        raise _call_error(error) from None
    finally:
        connection.close()
    result: dict[str, Any] = {"to": to, "cc": cc, "subject": subject}
    if isinstance(connection, mailfiles.EmailBackend):
        result["not_sent"] = "EMAIL_URL is not set, so the message was only written to a file."
    if isinstance(connection, smtp.EmailBackend) and connection.refused:
        result["refused"] = connection.refused
    return result


def _call_error(error: OSError) -> CallError:
    match error:
        case SMTPRecipientsRefused():
            code = max(code for code, _ in error.recipients.values())
        case SMTPHeloError() | SMTPSenderRefused() | SMTPDataError():
            code = error.smtp_code
        case smtp.Unconfirmed():
            return Unclear(str(error))
        case _:
            return NeverLeft(f"The connection ended before the message was sent: {error}")
    return (NeverLeft if code < 500 else Refused)(f"The mail server refused it: {error}")


def _addresses(given: str | list[str]) -> list[str]:
    addresses = [given] if isinstance(given, str) else given
    for address in addresses:
        try:
            validate_email(address)
        except ValidationError:
            raise Refused(f"{address[:100]!r} is not one email address.") from None
    return addresses
