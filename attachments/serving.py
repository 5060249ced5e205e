"""Sending a file to a browser so that it can never run as a page of this site."""

from django.http import HttpResponse
from django.utils.http import content_disposition_header

from attachments.models import Attachment
from core import display, media
from core.errors import NotFound

INERT = "sandbox; default-src 'none'"
# A browser's PDF viewer does not start in a sandbox. It runs apart from the site in any case.
PDF_IN_PLACE = "script-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'"


def response_with(attachment: Attachment, *, in_place: bool = False) -> HttpResponse:
    content = attachment.content()
    if len(content) != attachment.size:
        raise NotFound("This attachment has just been removed.")
    is_safe = media.can_be_shown(attachment.media_type)
    is_inline = in_place and is_safe
    is_framed = is_inline and attachment.media_type == media.PDF
    name = display.one_line(attachment.name, 255).replace("/", "_").replace("\\", "_")
    headers = {
        "Content-Type": attachment.media_type if is_safe else media.UNKNOWN,
        "Content-Disposition": content_disposition_header(not is_inline, name),
        "Content-Security-Policy": PDF_IN_PLACE if is_framed else INERT,
        "X-Content-Type-Options": "nosniff",
        "X-Frame-Options": "SAMEORIGIN" if is_framed else "DENY",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Cache-Control": "private, no-store",
    }
    return HttpResponse(content, headers=headers)
