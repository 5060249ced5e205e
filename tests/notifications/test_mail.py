import pytest
from django.db import transaction

from notifications.models import Delivery
from tests.support import cast
from tests.support.mail import body


def test_approvers_get_the_summary_context_deadline_and_link(agent, reviewer, colleague, smtp, background):
    cast.person("fin", "finance")
    review = agent.propose(context={"complaint": "Cracked & bent"}, on_behalf_of="colin")
    assert smtp.messages == []

    background()

    [mail] = smtp.messages
    assert (mail["To"], mail["Subject"]) == (
        "rita@example.com",
        "Approval needed: refund: order_id A-1, amount 120",
    )
    for kind, complaint in [("plain", "Cracked & bent"), ("html", "Cracked &amp; bent")]:
        assert all(text in body(mail, kind) for text in [complaint, "amount 120", "23 hours", review["url"]])


def test_a_proposal_that_rolls_back_sends_nothing(agent, reviewer, smtp, background):
    with transaction.atomic():
        agent.propose()
        transaction.set_rollback(True)

    background()

    assert smtp.messages == []


def test_mail_waits_out_a_long_outage_with_growing_pauses(agent, reviewer, smtp, background, clock):
    smtp.stop()
    agent.propose()
    for _ in range(120):
        background()
        clock.advance(seconds=10)
    assert 5 < Delivery.objects.get().attempts < 30

    smtp.start()
    clock.advance(minutes=10)
    background()
    background()

    assert len(smtp.to("rita")) == 1


def test_a_review_that_was_settled_meanwhile_is_not_announced(agent, reviewer, smtp, background):
    reviewer.approve(agent.propose())

    background()

    assert smtp.messages == []


@pytest.mark.parametrize(("refusal", "state"), [("450 Later", "pending"), ("550 No such user", "failed")])
def test_only_a_final_refusal_ends_the_retries(
    agent, reviewer, administrator, smtp, background, clock, refusal, state
):
    smtp.refusal = refusal
    agent.propose()
    background()
    delivery = Delivery.objects.get()
    assert delivery.state == state

    smtp.refusal = None
    administrator.browser.post(
        "/admin/notifications/delivery/", {"action": "retry", "_selected_action": delivery.pk}
    )
    clock.advance(seconds=5)
    background()

    assert len(smtp.messages) == 1


def test_an_agents_text_cannot_add_headers_or_markup(agent, reviewer, smtp, background):
    agent.propose("x\r\nBcc: eve@example.com", {"a": "<a href=//evil>\u202e"}, instructions="<script>")

    background()

    [mail] = smtp.messages
    assert mail["Bcc"] is None
    assert "[U+202E]" in mail["Subject"]
    assert not any(raw in body(mail, "html") for raw in ["<script>", "<a href=//evil", "\u202e"])


def test_what_looks_like_a_credential_stays_out_of_mail(agent, reviewer, smtp, background):
    token = "made_up_4f9a8b7c6d5e4f3a2b1c0d"
    agent.propose(
        "call", {"password": "hunter2", "header": f"Bearer {token}"}, context=[token], instructions=token
    )

    background()

    [mail] = smtp.messages
    text = mail["Subject"] + body(mail) + body(mail, "html")
    assert "hunter2" not in text
    assert token[:20] not in text
