"""Webhooks and callbacks, signed as Standard Webhooks."""

from core import exactjson, jobs, outbound
from notifications import notices
from notifications.models import Delivery

TIMEOUT_SECONDS = 15


def send(delivery: Delivery) -> None:
    assert delivery.receiver
    data = notices.describers[delivery.notice.partition(".")[0]](delivery.subject_id)
    body = exactjson.dumps(
        {"type": delivery.notice, "timestamp": delivery.created_at.isoformat(), "data": data}
    )
    post(delivery, body, outbound.signature(delivery.receiver.signing_secret, f"msg_{delivery.pk.hex}", body))


def post(delivery: Delivery, body: str, signature: dict[str, str] | None = None) -> None:
    assert delivery.receiver
    headers = {"Content-Type": "application/json", **(signature or {})}
    url, trusted = delivery.url or delivery.receiver.url, not delivery.url
    jobs.release_connection()
    try:
        reply = outbound.send(
            "POST", url, headers=headers, body=body.encode(), timeout=TIMEOUT_SECONDS, trusted=trusted
        )
    except outbound.Refused as error:
        raise notices.Undeliverable(str(error)) from None
    if reply.status == 410:
        raise notices.Undeliverable("The receiver answered 410 Gone.")
    if not 200 <= reply.status < 300:
        raise outbound.CallError(f"The reply was HTTP {reply.status}.")
