from uuid import UUID

from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.views.decorators.http import require_safe

from accounts.callers import SignedInRequest
from attachments import access, serving
from core import pages


@require_safe
@login_required
def file(request: SignedInRequest, attachment_id: UUID) -> HttpResponse:
    in_place = "download" not in request.GET
    return pages.or_404(
        lambda: serving.response_with(access.readable(attachment_id, request.user), in_place=in_place)
    )
