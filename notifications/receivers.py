"""Whether a chat or a webhook could ever get a notice, and the test notice that proves it."""

from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

from core import outbound
from core.errors import Conflict, Fault, suggest
from core.links import link
from core.variables import ENV_PREFIX
from notifications import notices, outbox
from notifications.models import TEST, Channel, Delivery, Receiver


def faults_of(receiver: Receiver, roles: Collection[object]) -> Iterator[Fault]:
    """An inactive receiver has none, so that a faulty one can always be switched off."""
    if not receiver.is_active or receiver.channel == Channel.CALLBACK:
        return
    if receiver.url and not receiver.url.startswith(ENV_PREFIX) and not outbound.address_of(receiver.url):
        yield Fault("url", "This URL names no host that can be reached.")
    if receiver.channel == Channel.WEBHOOK:
        for pattern in receiver.patterns:
            if not any(fnmatchcase(event, pattern) for event in notices.event_types):
                yield Fault("events", f'No event matches "{pattern}".', suggest(pattern, notices.event_types))
    elif not roles:
        yield Fault("roles", "A chat with no role would never get a message. Give it at least one.")


def warnings() -> Iterator[str]:
    """For receivers that were saved before they were checked."""
    for receiver in Receiver.objects.prefetch_related("roles"):
        for fault in faults_of(receiver, receiver.role_names):
            yield f'The receiver "{receiver}" is faulty. {fault}'


def send_test(receiver: Receiver) -> Delivery:
    """Queue it like any notice, so that it tests the worker's network and environment."""
    if receiver.channel == Channel.CALLBACK:
        raise Conflict(f'"{receiver}" has no URL of its own. Each request names its callback.')
    if not receiver.is_active:
        raise Conflict(f'"{receiver}" is inactive. Make it active first.')
    return outbox.send_now(TEST, receiver)


@notices.register(TEST)
def _test_message(receiver_id: str, person: None) -> notices.Content:
    roles = ", ".join(Receiver.objects.get(pk=receiver_id).role_names) or "no role"
    title = f"This is a test from Secondkey. Reviews for {roles} will appear here."
    return notices.Content(title, "", {}, link("admin:index"), urgent=True)


notices.describers["receiver"] = lambda receiver_id: {"name": Receiver.objects.get(pk=receiver_id).name}
