from datetime import timedelta
from pathlib import Path
from uuid import uuid4

import pytest
from django.apps import apps

from audit.models import Event
from core import payloads
from notifications.models import Delivery
from reviews.models import EarlierFacts, Review
from slack_app.models import Click
from tests.marketplace.building import decide, listed, submit
from tests.support import commands
from tests.support.endpoint import Raw
from tests.support.site import ROOT
from tests.workflows.building import call, gate, wait

OLD = "old-payload"


def stored():
    return "".join(
        str(list(model.objects.values())) for model in apps.get_models() if hasattr(model, "objects")
    )


@pytest.fixture
def history(play, agent, reviewer, endpoint):
    everywhere = dict.fromkeys(["instructions", "reasoning", "context", "checkpoint"], OLD)
    done = agent.propose("refund", {"note": OLD}, idempotency_key="once", **everywhere)
    agent.act(done, "messages", text=OLD).expect(200)
    reviewer.approve(done, arguments={"note": f"{OLD}!"}, internal_note=OLD).expect(200)
    agent.claim(done, "c").expect(200)
    agent.report(done, "c", result=OLD).expect(200)
    agent.post("observations", calls=[{"tool": "refund", "arguments": {"note": OLD}}]).expect(201)
    endpoint.answers["pay"] = Raw(400, OLD.encode())
    bank = wait("bank", signal="paid", senders={"agents": ["support-bot"]})
    now = play(
        gate("yes", data="{{workflow.input}}"), call("pay", body="{{yes.data}}"), bank, input={"note": OLD}
    )
    agent.on_run(now(), "signals/paid", data=OLD).expect(200)
    reviewer.approve(now.review("yes")).expect(200)
    assert now()["state"] == "failed"
    return done, now


def test_old_payloads_go_and_the_trail_still_verifies(
    history, agent, reviewer, administrator, clock, settings, background
):
    done, now = history
    head = commands.run("audit", "verify").split()[-1]
    settings.SECONDKEY_RETENTION = timedelta(days=30)
    clock.advance(days=29)
    background()
    assert OLD in stored()

    clock.advance(days=2)
    background()

    assert OLD not in stored()
    assert "whole" in commands.run("audit", "verify", "--head", head)
    assert (agent.get(done)["state"], agent.get(done)["decided_by"]) == ("approved", "rita")
    assert "Retention removed" in reviewer.browser.get(done["url"]).text
    assert (
        administrator.browser.get(now()["url"]).status_code
        == reviewer.browser.get(now.review("yes")["url"]).status_code
        == 200
    )
    assert agent.on_run(now(), "resume").expect(409)["code"] == "purged"
    again = agent.post("reviews", tool="refund", arguments={"note": OLD}, idempotency_key="once").expect(409)
    assert (again["code"], again["review_id"]) == ("purged", done["id"])


def test_a_purged_edit_leaves_no_empty_parts_on_its_page(history, reviewer, clock):
    Review.objects.update(secret_fields=["note"])
    clock.advance(days=2)
    commands.run("purge", "--older-than", "1d")

    page = reviewer.browser.get(history[0]["url"]).text

    assert "Retention removed" in page
    assert [each for each in ("Changed from", "Raw JSON", "sk-changes", "Reveal") if each in page] == []


def test_every_text_or_json_column_says_whether_it_is_a_payload():
    # These hold settings, listings, the audit trail, or notices, which retention deletes whole.
    without_payloads = {"accounts", "audit", "marketplace", "notifications", "tools"}
    ours = [app for app in apps.get_app_configs() if Path(app.path).parent == ROOT]
    columns = [
        field
        for app in ours
        if app.label not in without_payloads
        for model in app.get_models()
        for field in model._meta.fields
        if field.get_internal_type() in ("TextField", "JSONField")
    ]

    assert Review._meta.get_field("arguments") in columns
    assert [str(field) for field in columns if not payloads.is_declared(field)] == []


def test_retention_reaches_every_column_that_is_declared_a_payload(history, agent, clock):
    agent.read("reviews?q=anything")  # It fills the search index.
    EarlierFacts.objects.create(review_id=history[0]["id"])
    Click.objects.create(review_id=history[0]["id"], post_id=uuid4())
    for model in apps.get_models():
        if columns := payloads.purged_values(model):
            assert model.objects.update(**dict.fromkeys(columns, OLD)), f"Add a {model} to `history`."
    clock.advance(days=2)

    commands.run("purge", "--older-than", "1d")

    assert OLD not in stored()


def test_what_is_open_unknown_or_listed_is_kept(
    play, agent, reviewer, submitter, moderator, endpoint, clock, settings
):
    settings.SECONDKEY_REVIEW_TIMEOUT *= 100
    pending, unknown = agent.propose(), reviewer.approve(agent.propose()).expect(200)
    agent.claim(unknown, "c").expect(200)
    agent.report(unknown, "c", "unknown").expect(200)
    submission = submit(submitter, description=OLD)
    decide(moderator, submission).expect(200)
    endpoint.answers["pay"] = Raw(500)
    now = play(call("pay"), input={"note": OLD})
    agent.on_run(now(), "cancel").expect(200)
    clock.advance(days=40)

    assert "Emptied 0 reviews and 0 runs" in commands.run("purge", "--older-than", "30d")

    assert [agent.get(each)["arguments"]["amount"] for each in (pending, unknown)] == [120, 120]
    assert (now()["input"]["note"], listed()["description"]) == (OLD, OLD)


@pytest.mark.parametrize("effect", ["deny", "allow"])
def test_a_value_that_a_rules_error_quotes_is_removed_too(rules, agent, clock, effect):
    rules({"name": "r", "effect": effect, "when": "args.known[args.to]"}, default={"effect": "deny"})
    review = agent.propose("mail", {"known": {}, "to": "jane@example.com"})
    assert "jane@" in review["reason"]
    clock.advance(days=2)

    commands.run("purge", "--older-than", "1d")

    assert "jane@" not in str([agent.get(review), agent.read(f"reviews/{review['id']}/events")])


@pytest.mark.slow
def test_a_purge_of_very_many_batches_ends_and_each_is_on_record(db, clock, monkeypatch):
    monkeypatch.setattr("operations.retention.BATCH", 1)
    Delivery.objects.bulk_create(Delivery(notice="x", state="sent") for _ in range(1010))
    clock.advance(days=2)

    commands.run("purge", "--older-than", "1d")

    assert not Delivery.objects.exists()
    assert sum(event.data["notices"] for event in Event.objects.filter(type="retention.applied")) == 1010
