"""What a chat's or a webhook's answer means for the notice, and for the receiver."""

import pytest
from django.core.management import CommandError
from django.test import Client
from standardwebhooks import Webhook, WebhookVerificationError

from audit.models import Event
from notifications.models import Delivery, Receiver
from notifications.shares import Shares
from tests.support import commands
from tests.support.endpoint import Raw
from tests.support.peers import Dripping

HOOK = {"channel": "webhook", "events": ["review.created"]}
SLACK = {"channel": "slack", "roles": ["reviewers"]}


@pytest.mark.parametrize("kind", [HOOK, SLACK], ids=["webhook", "chat"])
def test_retry_after_pauses_that_receiver_and_no_other(receivers, agent, endpoint, background, clock, kind):
    receivers(busy=kind, other=kind)
    endpoint.answers["busy"] = iter([Raw(429, headers=(("Retry-After", "120"),)), {}, {}])
    agent.propose("one")
    agent.propose("two")

    background()
    clock.advance(seconds=100)
    background()
    assert (len(endpoint.calls("busy")), len(endpoint.calls("other"))) == (1, 2)

    clock.advance(seconds=21)
    background()
    assert len(endpoint.calls("busy")) == 3


@pytest.mark.parametrize("kind", [HOOK, SLACK], ids=["webhook", "chat"])
def test_410_deactivates_a_receiver_on_record(receivers, agent, endpoint, background, kind):
    receivers(gone=kind)
    endpoint.answers["gone"] = Raw(410)
    agent.propose("one")
    agent.propose("two")

    background()

    assert (len(endpoint.received), Receiver.objects.get().is_active) == (1, False)
    assert Event.objects.filter(type="receiver.changed", actor_kind="system").count() == 1


def test_a_callbacks_410_or_retry_after_affects_only_that_delivery(
    agent, reviewer, endpoint, background, settings
):
    settings.SECONDKEY_OUTBOUND_ALLOW = ["127.0.0.1"]
    endpoint.answers |= {"gone": Raw(410), "busy": Raw(429, headers=(("Retry-After", "120"),))}

    for path in ("gone", "busy", "fine"):
        reviewer.reject(agent.propose(path, callback_url=f"{endpoint.url}/{path}"))
        background()

    states = (
        Delivery.objects.filter(channel="callback").order_by("created_at").values_list("state", flat=True)
    )
    assert list(states) == ["failed", "pending", "sent"]


@pytest.mark.parametrize(
    ("status", "reason", "state"),
    [
        (400, "invalid_payload", "failed"),
        (403, "action_prohibited", "failed"),
        (404, "channel_not_found", "failed"),
        (500, "rollup_error", "pending"),
    ],
)
def test_slacks_reason_is_shown_and_its_refusal_is_final(
    receivers, agent, administrator, endpoint, background, status, reason, state
):
    receivers(slack=SLACK)
    endpoint.answers["slack"] = Raw(status, reason.encode())
    agent.propose()

    background()

    assert Delivery.objects.get(channel="slack").state == state
    assert reason in administrator.browser.get("/admin/notifications/delivery/").text


def test_after_a_rotation_both_secrets_sign_for_a_day(
    receivers, agent, administrator, endpoint, background, clock
):
    receivers(hook=HOOK)
    old = Receiver.objects.get()

    def is_signed_with(secret):
        agent.propose(f"tool-{len(endpoint.received)}")
        background()
        try:
            return bool(
                Webhook(secret).verify(endpoint.received[-1].text, dict(endpoint.received[-1].headers))
            )
        except WebhookVerificationError:
            return False

    action = {"action": "rotate_secret", "_selected_action": old.pk}
    administrator.browser.post("/admin/notifications/receiver/", action)
    new = Receiver.objects.get().signing_secret

    assert new != old.signing_secret
    assert (is_signed_with(old.signing_secret), is_signed_with(new)) == (True, True)
    clock.advance(hours=25)
    assert (is_signed_with(old.signing_secret), is_signed_with(new)) == (False, True)
    assert Receiver.objects.get().previous_secret == ""


def test_a_url_from_the_environment_is_never_stored_and_only_the_file_can_name_one(
    receivers, agent, reviewer, administrator, endpoint, background, clock, monkeypatch
):
    receivers(slack=SLACK | {"url": "env:SLACK_URL"})
    agent.propose()
    background()
    assert "SLACK_URL is not set" in Delivery.objects.get(channel="slack").error
    assert "SLACK_URL is named by" in commands.run("doctor")

    monkeypatch.setenv("SLACK_URL", f"{endpoint.url}/hush")
    clock.advance(seconds=3)
    background()
    assert len(endpoint.calls("hush")) == 1

    page, form = f"/admin/notifications/receiver/{Receiver.objects.get().pk}/change/", {"channel": "slack"}
    assert "Only the configuration file" in administrator.browser.post(page, form | {"url": "env:HOME"}).text
    assert administrator.browser.post(page, form | {"url": "env:SLACK_URL"}).status_code == 302
    with pytest.raises(CommandError, match="url"):
        receivers(slack=SLACK | {"url": "env:"})


def test_a_receiver_that_never_finishes_shows_in_the_probe_and_the_metrics(
    receivers, agent, background, clock, settings, monkeypatch
):
    monkeypatch.setattr("notifications.channels.webhook.TIMEOUT_SECONDS", 0.4)
    monkeypatch.setattr("operations.health._last_pulse", 0)
    settings.SECONDKEY_METRICS_TOKEN = "hush"
    with Dripping() as peer:
        receivers(hook=HOOK | {"url": peer.url})
        agent.propose()
        background()

    assert "did not answer in time" in Delivery.objects.get(channel="webhook").error
    assert Client().get("/readyz").json()["warnings"] == ["notices_failing"]
    clock.advance(minutes=2)
    metrics = Client().get("/metrics", headers={"Authorization": "Bearer hush"}).text
    assert 'secondkey_notices_failing{channel="webhook"} 1.0' in metrics
    assert "secondkey_notices_late_seconds 0" not in metrics


def test_half_of_the_threads_are_kept_for_receivers_that_answer():
    shares = Shares(threads=4, each=2)
    shares.take(1)
    shares.give_back(1, failed=True)
    shares.take(2)
    assert shares.used_up() == set()

    shares.take(3)
    assert shares.used_up() == {1, 2, 3}
