"""An open call meets today's policy and tool before it is approved, claimed or attempted."""

import pytest

from tests.policy.building import allow, ask, deny, refund
from tests.support import cast, commands
from tests.support.endpoint import Raw
from tests.support.waiting import free_port

UNRELATED = deny("other", tools=["something_else"])
SMALL = {"type": "object", "properties": {"amount": {"maximum": 10}}}


def fate(agent, review):
    review = agent.get(review)
    return review["state"], review["execution"]["state"], review["execution"]["void_reason"]


def tool(**keys):
    return [{"name": "refund", **keys}]


@pytest.fixture
def frank(db):
    return cast.person("frank", "finance")


def test_a_deny_added_during_a_stop_keeps_silence_from_running_a_call(
    rules, agent, endpoint, background, clock
):
    silent = ask(timeout=60, on_timeout="approve")
    rules(silent, tools=tool(runs=endpoint.runs("pay")))
    review = refund(agent, 5)

    commands.run("stop")
    rules(deny(reason="No refunds today."), silent)
    commands.run("stop", "--lift")
    clock.advance(seconds=61)
    background()

    review = agent.get(review)
    assert (review["state"], review["decided_by"], review["feedback"]["code"]) == (
        "rejected",
        "never",
        "denied",
    )
    assert "No refunds today." in review["reason"]
    assert endpoint.received == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"rules": [deny()]}, "policy_changed"), ({"tools": tool(schema=SMALL)}, "tool_changed")],
)
def test_a_call_that_is_now_refused_is_rejected_or_void_with_no_sweep(rules, agent, reviewer, change, cause):
    pending, approved, claimed = (refund(agent, amount) for amount in (20, 30, 40))
    reviewer.approve(approved), reviewer.approve(claimed), agent.claim(claimed, "mine")

    said = rules(*change.get("rules", []), tools=change.get("tools", []))

    assert "This affects 2 open calls: 1 refused, 1 no longer approved." in said
    assert reviewer.approve(pending).expect(409)["code"] == "already_rejected"
    refusal = agent.claim(approved).expect(409)
    assert (refusal["code"], refusal["void_reason"]) == ("approval_void", cause)
    assert "has changed" in agent.get(approved)["feedback"]["message"]
    assert agent.get(pending)["approvers"] == {"reviewers": 1}
    assert agent.report(claimed, "mine").expect(200)["execution"]["state"] == "succeeded"


def test_the_worker_judges_open_calls_without_being_asked(rules, agent, reviewer, workers):
    refund(agent, 5)

    rules(deny())
    workers.run_hinted()

    assert reviewer.pending() == []


def test_a_pending_call_gains_approvers_and_keeps_its_votes(
    rules, agent, reviewer, colleague, frank, background, mailoutbox
):
    rules(ask(approvers={"reviewers": 2}))
    review = reviewer.approve(refund(agent, 5)).expect(200)
    background()

    assert "1 with stricter approval" in rules(ask(approvers={"reviewers": 1, "finance": 1}))
    background()

    assert [mail.to for mail in mailoutbox][-1] == ["frank@example.com"]
    assert colleague.approve(review)["approvers"] == {"reviewers": 2, "finance": 1}
    assert frank.approve(review)["approved_by"] == ["rita", "colin", "frank"]


def test_an_approval_outlasts_more_approvers_only_if_its_votes_are_enough(rules, agent, reviewer):
    both = cast.person("beth", "reviewers", "finance")
    by_rita, by_beth = reviewer.approve(refund(agent, 1)).json(), both.approve(refund(agent, 2)).json()

    rules(ask(approvers={"finance": 1}))

    assert fate(agent, by_rita) == ("approved", "void", "policy_changed")
    assert agent.claim(by_beth).status_code == 200


def test_barring_the_owner_voids_what_the_owner_approved(rules, reviewer, colleague):
    bot = cast.agent("ritas-bot", owner=reviewer.account)
    own, other = reviewer.approve(refund(bot, 1)).json(), colleague.approve(refund(bot, 2)).json()
    pending = refund(bot, 3)

    rules(ask(bar_owner=True))

    assert [bot.claim(own).status_code, bot.claim(other).status_code] == [409, 200]
    assert reviewer.approve(pending).expect(403)["code"] == "owner"


@pytest.mark.parametrize("now", [ask(timeout=60), ask(timeout=3600, on_timeout="approve")])
def test_silence_approves_only_as_todays_rule_says(rules, agent, clock, now):
    rules(ask(timeout=60, on_timeout="approve"))
    approved = refund(agent, 1)
    clock.advance(seconds=61)
    assert agent.get(approved)["state"] == "approved"
    pending = refund(agent, 2)

    rules(now)
    clock.advance(seconds=61)

    assert fate(agent, approved) == ("approved", "void", "policy_changed")
    assert agent.get(pending)["state"] == ("pending" if "on_timeout" in now else "expired")


@pytest.mark.parametrize(
    ("now", "tools", "cause"),
    [
        ([], [], "policy_changed"),
        ([allow(when="args.amount < 5")], [], "policy_changed"),
        ([allow("another", budget={"count": 9, "per": "1d"})], [], "policy_changed"),
        ([allow()], tool(requires_approval=True), "tool_changed"),
        ([allow("renamed")], [], None),
    ],
)
def test_an_allowed_call_must_still_be_allowed(rules, agent, now, tools, cause):
    rules(allow())
    review = refund(agent, 5)

    rules(*now, tools=tools)

    assert fate(agent, review) == ("approved", "void" if cause else "unclaimed", cause)


def test_a_change_that_does_not_concern_a_call_leaves_it_alone(rules, agent, frank):
    policy = [
        allow("full", tools=["a"], budget={"count": 1, "per": "1d"}),
        deny("past-budget", tools=["a"]),
        allow("plain", tools=["b"]),
        allow("sampled", tools=["c"], sample=1, budget={"count": 1, "per": "1d"}),
        deny("past-sample", tools=["c"]),
        allow("twins", tools=["d"]),
        ask("lost-role", tools=["e"], approvers={"finance": 1}),
    ]
    tools = [{"name": "d", "identity": ["order_id"]}]
    rules(*policy, tools=tools)
    calls = [agent.propose(name) for name in "abcdde"]
    frank.approve(calls[-1]).expect(200)
    frank.account.groups.clear()
    before = [agent.get(call) for call in calls]

    said = rules(UNRELATED, *policy, tools=tools)

    assert "This affects 0 open calls." in said
    assert [agent.get(call) for call in calls] == before
    assert agent.propose("a")["state"] == "rejected"


def test_time_in_a_rule_is_the_time_of_the_proposal(rules, agent, clock):
    tomorrow = clock.now(days=1).date().isoformat()
    rules(allow(expires=tomorrow))
    review = refund(agent, 5)
    clock.advance(days=2)

    rules(UNRELATED, allow(expires=tomorrow))

    assert agent.claim(review).status_code == 200


@pytest.mark.parametrize("event", ["expires", "is revoked", "needs two", "is for another rule"])
def test_a_used_grant_counts_until_it_is_revoked_or_no_longer_fits(rules, agent, reviewer, clock, event):
    rules(ask())
    scope = {"agent": "support-bot", "tool": "refund", "run_id": "r", "rule": "large"}
    grant = reviewer.post("grants", **scope).expect(201)
    review = refund(agent, 5, run_id="r")
    clock.advance(hours=9)

    if event == "is revoked":
        reviewer.post(f"grants/{grant['id']}/revoke").expect(200)
    else:
        now = {"expires": ask(), "needs two": ask(approvers={"reviewers": 2})}.get(event, ask("another"))
        rules(UNRELATED, now)

    assert agent.claim(review).status_code == (200 if event == "expires" else 409)


def test_a_grant_does_not_follow_its_tool_to_another_destination(rules, agent, reviewer, endpoint):
    rules(tools=tool(runs=endpoint.runs("here")))
    reviewer.approve(refund(agent, 1, run_id="r"), auto_approve="run").expect(200)
    assert refund(agent, 2, run_id="r")["decided_by_kind"] == "grant"

    rules(tools=tool(runs=endpoint.runs("there")))

    assert refund(agent, 3, run_id="r")["state"] == "pending"


def test_an_escalated_call_is_compared_with_todays_escalate_to(rules, agent, clock):
    def escalating(**to):
        return ask(approvers={"finance": 2}, timeout=60, on_timeout="escalate", escalate_to=to)

    rules(escalating(directors=1))
    escalated = refund(agent, 1)
    clock.advance(seconds=61)
    agent.get(escalated)
    waiting = refund(agent, 2)

    rules(UNRELATED, escalating(directors=1))
    assert agent.get(escalated)["approvers"] == {"directors": 1}

    rules(escalating(directors=2))
    assert agent.get(escalated)["approvers"] == {"directors": 2}
    clock.advance(seconds=61)
    assert agent.get(waiting)["approvers"] == {"directors": 2}


def test_more_approvers_reopen_a_review_in_its_undo_window(rules, agent, reviewer, frank, clock):
    rules(ask(undo=30))
    review = reviewer.approve(refund(agent, 5)).expect(200)

    rules(ask(undo=30, approvers={"reviewers": 1, "finance": 1}))
    clock.advance(seconds=31)

    assert (agent.get(review)["state"], agent.get(review)["release_at"]) == ("pending", None)
    assert frank.approve(review).status_code == 200


def url(address, **keys):
    return {"http": {"url": address, **keys}}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (url("https://pay.example/a"), url("https://other.example/a")),
        (url("https://pay.example/a"), url("https://pay.example/b")),
        (url("https://pay.example/a?iban=1"), url("https://pay.example/a?iban=2")),
        (url("https://pay.example/a"), url("https://pay.example/a", headers={"Host": "other.example"})),
        (url("https://pay.example/a"), {"python": "tests.workflows.functions:echo"}),
        (url("https://pay.example/a"), None),
        (None, url("https://pay.example/a")),
    ],
)
def test_an_approval_does_not_follow_a_tool_to_another_destination(
    rules, agent, reviewer, colleague, before, after
):
    rules(ask(approvers={"reviewers": 2}, on_timeout="approve"), tools=tool(runs=before))
    pending, approved = refund(agent, 1), refund(agent, 2)
    reviewer.approve(pending), reviewer.approve(approved), colleague.approve(approved)

    said = rules(ask(approvers={"reviewers": 2}, on_timeout="approve"), tools=tool(runs=after))

    assert "1 no longer approved, 1 to be approved anew" in said
    assert fate(agent, approved) == ("approved", "void", "tool_changed")
    assert colleague.approve(pending).expect(409)["code"] == "stale_payload"
    now = agent.get(pending)
    assert [vote["void"] for vote in now["votes"]] == [True]
    assert (now["was_edited"], now["on_timeout"]) == (False, "expire")
    assert now["execution"]["by"] == ("server" if after else "agent")
    assert "The tool has changed" in reviewer.browser.get(now["url"]).text
    assert reviewer.approve(now, arguments={"amount": 3})["original_arguments"] == pending["arguments"]
    assert "edited it" in reviewer.browser.get(now["url"]).text


def test_a_new_credential_is_no_change(rules, agent, reviewer, endpoint, background):
    def runs(secret):
        return url(f"{endpoint.url}/pay?api_key={secret}", headers={"Authorization": secret})

    rules(tools=tool(runs=runs("old")))
    review = reviewer.approve(refund(agent, 5)).expect(200)

    rules(tools=tool(runs=runs("new")))
    background()

    assert fate(agent, review) == ("approved", "succeeded", None)
    assert endpoint.received[0].headers["Authorization"] == "new"


@pytest.mark.parametrize(("has_left", "ending"), [(True, "unknown"), (False, "void")])
def test_a_refused_retry_is_void_only_if_no_attempt_can_have_run(
    rules, agent, endpoint, background, clock, has_left, ending
):
    endpoint.answers["pay"] = Raw(504)
    runs = endpoint.runs("pay") if has_left else url(f"http://127.0.0.1:{free_port()}")
    rules(allow(), tools=tool(runs=runs, idempotent=True))
    review = refund(agent, 5)
    background()

    assert "This affects 1 open call" in rules(deny())
    clock.advance(seconds=5)
    background()

    assert (agent.get(review)["execution"]["state"], len(endpoint.received)) == (ending, has_left)


def test_a_field_that_becomes_secret_is_masked_on_open_calls(rules, agent, reviewer):
    review = refund(agent, 5, order="ORDER-77")

    rules(tools=tool(secret_fields=["order_id"]))

    assert "ORDER-77" not in reviewer.request("GET", f"reviews/{review['id']}").text


def test_the_admin_and_a_dry_run_say_how_many_calls_a_policy_affects(apply, agent, administrator):
    review = refund(agent, 5)

    assert "This affects 1 open call: 1 refused." in apply({"policy": {"rules": [deny()]}}, "--dry-run")
    assert agent.get(review)["state"] == "pending"

    form = {"document": "rules: [{name: never, effect: deny}]", "based_on": 0}
    page = administrator.browser.post("/admin/reviews/policyversion/", form, follow=True)
    assert "Version 1 is in force. This affects 1 open call: 1 refused." in page.text


def test_an_approval_that_is_not_claimed_in_time_says_so(agent, reviewer, clock):
    review = reviewer.approve(refund(agent, 5)).expect(200)
    clock.advance(days=4)

    assert fate(agent, review) == ("approved", "void", "not_claimed")


def test_a_tool_that_is_no_longer_idempotent_is_not_called_again(rules, agent, endpoint, background, clock):
    endpoint.answers["pay"] = Raw(504)
    rules(allow(), tools=tool(runs=endpoint.runs("pay"), idempotent=True))
    review = refund(agent, 5)
    background()

    rules(allow(), tools=tool(idempotent=False))
    clock.advance(seconds=2)
    background()

    assert (fate(agent, review), len(endpoint.received)) == (("approved", "unknown", None), 1)
