import re
from pathlib import Path

import pytest
from django.core.management import CommandError

from notifications import notices, sending
from notifications.models import Delivery, Receiver
from tests.support.endpoint import Raw
from tests.support.pages import words

RECEIVERS = "/admin/notifications/receiver/"
ROOT = Path(__file__).parents[2]
USELESS = [
    ({"channel": "slack"}, "roles", "no role"),
    ({"channel": "webhook", "events": ["review.aproved"]}, "events", 'Did you mean "review.approved"'),
    ({"channel": "webhook", "url": "https://:80/"}, "url", "no host"),
]


def send_test(administrator):
    chosen = {"action": "send_test", "index": 0, "_selected_action": Receiver.objects.get().pk}
    return administrator.browser.post(RECEIVERS, chosen).url


@pytest.mark.parametrize(("entry", "field", "error"), USELESS)
def test_a_receiver_that_can_never_work_is_refused(receivers, administrator, entry, field, error):
    typed = {"name": "x", "url": "https://example.com/", "is_active": "on"} | entry

    page = administrator.browser.post(f"{RECEIVERS}add/", typed)

    assert error in page.context["adminform"].form.errors[field][0]
    with pytest.raises(CommandError, match=error):
        receivers(x=entry)
    assert not Receiver.objects.exists()


def test_a_faulty_receiver_from_before_is_only_a_warning(apply, administrator):
    entry = {"name": "old", "channel": "slack", "url": "https://example.com/"}
    Receiver.objects.create(**entry)

    assert 'The receiver "old" is faulty' in apply({"receivers": [entry]})
    assert "no role" in administrator.browser.get(RECEIVERS).text


def test_a_webhook_can_ask_for_every_event_that_is_published():
    source = "".join(
        path.read_text() for app in ("reviews", "operations") for path in (ROOT / app).rglob("*.py")
    )
    published = re.findall(r'(?:save|conclude|record_event)\(\s*review,\s*"(review\.\w+)"', source)

    assert len(published) > 10
    assert set(published) <= set(notices.event_types)


@pytest.mark.parametrize("kind", ["webhook", "slack", "teams"])
def test_a_test_is_sent_and_its_page_shows_the_result(receivers, administrator, endpoint, background, kind):
    receivers(x={"channel": kind, "roles": ["finance"]})

    page = send_test(administrator)
    background()

    assert "test" in endpoint.received[0].text
    assert "It was accepted" in words(administrator.browser.get(page))


def test_a_test_that_fails_says_why_and_is_not_repeated(receivers, administrator, endpoint, background):
    receivers(x={"channel": "webhook"})
    endpoint.answers["x"] = Raw(500)

    page = send_test(administrator)
    background()

    assert "HTTP 500" in words(administrator.browser.get(page))
    assert Delivery.objects.get().state == "failed"


def test_a_failing_delivery_can_be_tried_at_once_unless_it_is_being_sent(
    receivers, agent, administrator, reviewer, endpoint, background
):
    receivers(x={"channel": "webhook", "events": ["review.created"]})
    endpoint.answers["x"] = Raw(429, headers=(("Retry-After", "600"),))
    agent.propose()
    background()
    hooks = Delivery.objects.filter(channel="webhook")
    page = hooks.get().get_absolute_url()
    assert reviewer.browser.post(page).status_code == 403

    administrator.browser.post(page)
    background()
    assert len(endpoint.received) == 2

    sending._lease_next(hooks)
    assert "Nothing was queued" in administrator.browser.post(page, follow=True).text
