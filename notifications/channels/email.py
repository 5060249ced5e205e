from smtplib import SMTPRecipientsRefused
from urllib.parse import urlsplit

from django.core.mail import EmailMultiAlternatives, get_connection
from django.template.loader import render_to_string
from django.utils import timezone

from core import jobs
from core.display import one_line
from core.links import base_url
from notifications.models import Delivery
from notifications.notices import Content, Undeliverable


def send(delivery: Delivery, content: Content) -> None:
    person = delivery.recipient
    if not (person and person.is_active and person.email):
        raise Undeliverable("The recipient is inactive or has no email address.")
    context = {"title": content.title, "url": content.url, **content.context}
    with timezone.override(person.time_zone):
        text, html = (
            render_to_string(f"emails/{content.template}.{kind}", context) for kind in ("txt", "html")
        )
    message = EmailMultiAlternatives(
        subject=one_line(content.title, 150),
        body=text.strip() + "\n",
        to=[person.email],
        connection=get_connection(hurry=jobs.stopping),
        headers={
            # The same on every attempt, so that mail programs fold a repeat into the first copy.
            "Message-ID": f"<{delivery.pk}@{urlsplit(base_url()).hostname}>",
            "Auto-Submitted": "auto-generated",
        },
    )
    message.attach_alternative(html, "text/html")
    try:
        message.send()
    except SMTPRecipientsRefused as error:
        if all(code >= 500 for code, _ in error.recipients.values()):
            raise Undeliverable(f"The mail server refused the address: {error}") from error
        raise
