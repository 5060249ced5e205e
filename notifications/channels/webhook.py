"""Webhooks and callbacks, signed as Standard Webhooks."""

from datetime import timedelta

from django.db.models import F, QuerySet
from django.utils import timezone

from audit import trail
from audit.actors import SYSTEM
from core import exactjson, jobs, outbound, sweep, variables
from core.db.transactions import atomic
from notifications import notices
from notifications.models import Channel, Delivery, Receiver

TIMEOUT_SECONDS = 15
ROTATION_OVERLAP = timedelta(hours=24)


def send(delivery: Delivery) -> None:
    receiver = delivery.receiver
    assert receiver
    data = notices.describers[delivery.notice.partition(".")[0]](delivery.subject_id)
    body = exactjson.dumps(
        {"type": delivery.notice, "timestamp": delivery.created_at.isoformat(), "data": data}
    )
    overlaps = receiver.previous_secret_until and receiver.previous_secret_until > timezone.now()
    previous = receiver.previous_secret if overlaps else ""
    signature = outbound.signature(
        receiver.signing_secret, f"msg_{delivery.pk.hex}", body, previous_secret=previous
    )
    reply = post(delivery, body, signature)
    if not 200 <= reply.status < 300:
        # The reply's text is not kept, since it may repeat the payload.
        raise outbound.CallError(f"The reply was HTTP {reply.status}.", retry_after=reply.retry_after)


def post(delivery: Delivery, body: str, signature: dict[str, str] | None = None) -> outbound.Reply:
    """Post to a receiver, and handle replies that concern the whole receiver, such as a 410.

    The caller checks the rest.
    """
    assert delivery.receiver
    is_configured = delivery.channel != Channel.CALLBACK
    url = variables.resolve(delivery.receiver.url) if is_configured else delivery.url
    jobs.release_connection()
    try:
        reply = outbound.send(
            "POST",
            url,
            headers={"Content-Type": "application/json", **(signature or {})},
            body=body.encode(),
            timeout=TIMEOUT_SECONDS,
            trusted=is_configured,
            hurry=jobs.stopping,
        )
    except outbound.Refused as error:
        raise notices.Undeliverable(str(error)) from None
    # A caller's callbacks share one receiver but have their own URLs, so one 410 must not disable them all.
    if reply.status == 410 and is_configured:
        _deactivate(delivery.receiver)
        said = "" if delivery.channel == Channel.WEBHOOK else reply.beginning(200)
        raise notices.Undeliverable(f"The receiver answered 410 Gone, and is now inactive. {said}".strip())
    if reply.status == 410:
        raise notices.Undeliverable("The receiver answered 410 Gone.")
    if reply.status >= 400 and reply.retry_after and is_configured:
        until = timezone.now() + timedelta(seconds=reply.retry_after)
        Receiver.objects.filter(pk=delivery.receiver.pk).update(paused_until=until)
    return reply


@atomic()
def _deactivate(gone: Receiver) -> None:
    # Unless someone has given it another URL meanwhile.
    if receiver := Receiver.objects.select_for_update().filter(pk=gone.pk, url=gone.url).first():
        receiver.is_active = False
        trail.save(receiver, actor=SYSTEM)


def keep_secrets(receivers: QuerySet[Receiver]) -> None:
    """Call this before a rotation, so that today's secrets go on signing for a while."""
    until = timezone.now() + ROTATION_OVERLAP
    receivers.update(previous_secret=F("signing_secret"), previous_secret_until=until)


@sweep.register
def _forget_previous_secrets() -> None:
    if (expired := Receiver.objects.filter(previous_secret_until__lte=timezone.now())).exists():
        expired.update(previous_secret="", previous_secret_until=None)
