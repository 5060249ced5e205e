import socket
from typing import NamedTuple

import pytest
import time_machine
from django.core import signals
from django.core.handlers.wsgi import WSGIHandler
from django.db import close_old_connections
from django.utils import timezone

from tests.attachments.samples import upload
from tests.marketplace.building import decide, on_listing, submit
from tests.policy.building import ask
from tests.support import cast
from tests.support.endpoint import HANG_UP, Raw
from tests.workflows.building import call, gate, wait


class Target(NamedTuple):
    """What an operation needs in order to succeed, and no generator could guess."""

    path: dict
    body: dict


@pytest.fixture
def callers(agent, reviewer, administrator, submitter, moderator):
    return {
        "agent": agent,
        "reviewer": reviewer,
        "administrator": administrator,
        "submitter": submitter,
        "moderator": moderator,
    }


@pytest.fixture
def application(targets, callers):  # After those, since the test client connects the signals again.
    """As Django's test client does, this keeps the connection that holds the test's transaction."""
    moments = [signals.request_started, signals.request_finished]
    for moment in moments:
        moment.disconnect(close_old_connections)
    yield WSGIHandler()
    for moment in moments:
        moment.connect(close_old_connections)


@pytest.fixture
def targets(review_targets, workflow_targets, marketplace_targets, monkeypatch, settings):
    """By operation id. From here on there is no network, so no generated URL can be called."""

    def refuse(*address, **options):
        pytest.fail(f"A request tried to reach {address}.")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    # Time stands still, or a long run would outlast the undo window. So all requests share one second.
    settings.SECONDKEY_MAX_REQUESTS_A_SECOND = 10**9
    with time_machine.travel(timezone.now(), tick=False):
        yield review_targets | workflow_targets | marketplace_targets


def by_id(row, **body):
    return Target({"id": row["id"]}, body)


@pytest.fixture
def review_targets(rules, agent, reviewer, colleague, administrator):
    known = {"name": "known", "facts": {"order": {"python": "config.demo.functions:order"}}}
    rules(ask(tools=["wipe"], undo="5m"), tools=[known])
    pending, approved, claimed, unknown = (agent.propose(arguments={"order": n}) for n in range(4))
    for review in (approved, claimed, unknown):
        reviewer.approve(review).expect(200)
    for review in (claimed, unknown):
        agent.claim(review, "mine").expect(200)
    agent.report(unknown, "mine", "unknown").expect(200)
    held = reviewer.approve(agent.propose("wipe")).expect(200)
    question = agent.post("reviews", kind="question", instructions="Which one?").expect(201)
    agent.act(question, "messages", text="Any will do.").expect(200)
    grant = {"agent": "support-bot", "tool": "refund", "run_id": "r"}
    ballot = {"decision": "approve", "payload_hash": pending["payload_hash"]}
    cast.agent("runaway")
    administrator.post("stops", agent="runaway").expect(201)
    return {
        **{f"reviews_{name}": by_id(pending) for name in ("retrieve", "cancel_create", "reveal_create")},
        "observations_create": Target({}, {"calls": [{"tool": "refund", "arguments": {}}]}),
        "reviews_create": Target({}, {"tool": "refund", "arguments": {"amount": 5}}),
        "reviews_decision_create": by_id(pending, **ballot),
        "reviews_batch": Target({}, {"decisions": [{"id": pending["id"], **ballot}, {"id": None}]}),
        "reviews_refresh_create": by_id(agent.propose("known")),
        "reviews_undo_create": by_id(held),
        "reviews_claim_create": by_id(approved, claim_id="mine"),
        "reviews_outcome_create": by_id(claimed, claim_id="mine"),
        "reviews_settle_create": by_id(unknown),
        "reviews_pass_create": by_id(pending, to="colin"),
        "reviews_messages_create": by_id(pending, text="Why?"),
        "reviews_events_list": by_id(unknown),
        "reviews_evidence_retrieve": by_id(unknown),
        "api_features_executions_review_partial_update": by_id(pending, status="APPROVED"),
        "attachments_retrieve": by_id(upload(agent)),
        "grants_create": Target({}, grant),
        "grants_revoke_create": by_id(reviewer.post("grants", grant).expect(201)),
        "stops_lift_create": Target({}, {"agent": "runaway"}),
        "me_away_create": Target({}, {"until": "2999-01-01T00:00:00Z", "deputy": "colin"}),
    }


@pytest.fixture
def workflow_targets(define, play, endpoint):
    endpoint.answers |= {"pay": HANG_UP, "fail": Raw(400)}
    blocked, failed, waiting = (play(step)() for step in (call("pay"), call("fail"), gate("ok")))
    signalled = play(call("all", for_each=[1, None]), wait("bank", signal="paid"))()
    return {
        "workflows_create": Target({}, {"name": "flow", "definition": {"steps": [gate("ok")]}}),
        "workflows_retrieve": Target({"name": "flow"}, {}),
        "workflows_runs_create": Target({"name": "flow"}, {}),
        **{f"runs_{name}": by_id(waiting) for name in ("retrieve", "cancel_create", "events_list")},
        "runs_signals_create": Target({"id": signalled["id"], "name": "paid"}, {}),
        "runs_steps_items_list": Target({"id": signalled["id"], "step": "all"}, {}),
        "runs_resume_create": by_id(failed),
        "runs_steps_settle_create": Target({"id": blocked["id"], "step": "pay"}, {}),
    }


@pytest.fixture
def marketplace_targets(submitter, moderator, administrator, reviewer, owner):
    decide(moderator, submit(submitter)).expect(200)
    name = on_listing(administrator, "install").expect(201)["name"]
    decide(moderator, submit(submitter, {"tools": ["refund", "wipe"]})).expect(200)
    decide(moderator, submit(submitter, slug="other")).expect(200)
    on_listing(administrator, "maintainers", username="olive").expect(200)
    pending = submit(submitter, {"tools": ["*"], "hosts": ["api.example.com"]})

    def listing(slug="helper", **body):
        return Target({"slug": slug}, body)

    targets = {
        "submissions_create": Target({}, {"slug": "new", "name": "New", "manifest": {"tools": ["refund"]}}),
        "submissions_retrieve": by_id(pending),
        "submissions_withdraw_create": by_id(pending),
        "listings_retrieve": listing(),
        "listings_install_retrieve": listing("other"),
        "listings_install_create": listing("other"),
        "listings_quarantine_create": listing(reason="It leaks."),
        "listings_lift_create": listing(),
        "listings_revoke_create": listing(reason="It leaks.", version=1),
        "listings_report_create": listing(reason="It leaks."),
        "listings_rate_create": listing(),
        "listings_maintainers_create": listing(username="rita"),
        "listings_maintainers_remove_create": listing(username="olive"),
        "installations_retrieve": Target({"name": name}, {}),
        "installations_upgrade_create": Target({"name": name}, {"version": 2}),
        "installations_uninstall_create": Target({"name": name}, {}),
    }
    return {f"marketplace_{operation}": target for operation, target in targets.items()}
