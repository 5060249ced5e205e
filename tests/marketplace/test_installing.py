import pytest
from django.core.management import CommandError

from tests.marketplace.building import flow, on_listing, tool
from tests.policy.building import allow, deny
from tests.support import commands
from tests.support.api import Caller
from tests.support.endpoint import Raw
from tests.workflows.building import agent_step, call, gate, sub
from workflows.models import Workflow

PAYS = flow(tool("pay"), tools=["refund"])
EVERYTHING = {"effect": "allow"}


def upgrade(administrator, version):
    return administrator.post("marketplace/installations/helper/upgrade", version=version)


def test_only_an_administrator_installs_and_sees_the_powers_first(
    install, publish, administrator, moderator, agent
):
    publish(PAYS)

    assert [on_listing(each, "install").status_code for each in (moderator, agent)] == [403, 403]
    preview = administrator.read("marketplace/listings/helper/install")
    assert [power["name"] for power in preview["new_powers"]] == ["here", "refund"]
    assert administrator.read("workflows")["results"] == []
    assert on_listing(administrator, "install").expect(201)["workflow"] == "helper"
    assert on_listing(administrator, "install").expect(409)["code"] == "already_installed"


def test_the_page_installs_the_version_that_it_showed(install, publish, administrator, rules):
    rules(allow(name="small"))
    publish(PAYS)
    path = "/admin/marketplace/installation/new/helper/"
    assert "without a person, by: small" in administrator.browser.get(path).text
    publish(flow(tool("pay", "wipe"), tools=["wipe"]))

    page = administrator.browser.post(path, {"version": 1, "name": "helper"}, follow=True).text

    assert administrator.read("marketplace/installations/helper")["version"] == 1
    assert "Version 2 has new powers" in page


@pytest.mark.parametrize("manifest", [PAYS, {}], ids=["workflow", "agent"])
@pytest.mark.parametrize(
    "local",
    [
        {"agents": [{"name": "Helper"}]},
        {"workflows": [{"name": "helper", "definition": {"steps": [gate("own")]}}]},
    ],
    ids=["agent", "workflow"],
)
def test_nothing_local_is_overwritten(install, publish, apply, administrator, manifest, local):
    apply(local)
    publish(manifest)

    assert on_listing(administrator, "install", name="helper").expect(409)["code"] == "name_taken"
    made = on_listing(administrator, "install").expect(201)

    assert (made["workflow"] or made["agent"]) == "market-helper"
    assert "Nothing to change." in apply(local)


def test_what_is_missing_here_is_named_and_nothing_is_installed(install, publish, administrator):
    steps = [
        gate("yes", approver_role="legal"),
        tool("a", "fax"),
        agent_step("b", agent_id="poet"),
        tool("c", "sql", input={"query": "SELECT 1"}),
    ]
    publish(flow(*steps, tools=["fax", "sql"], agents=["poet"]))

    problem = on_listing(administrator, "install").expect(409)

    assert all(
        name in problem["detail"]
        for name in ('role "legal"', 'tool "fax"', 'agent "poet"', 'database "default"')
    )
    assert (
        administrator.read("workflows")["results"]
        == administrator.read("marketplace/installations")["results"]
        == []
    )


@pytest.mark.parametrize(
    "step", [sub("go", "flow"), call("go", headers={"X": "env:HOME"})], ids=["local workflow", "env"]
)
def test_it_cannot_reach_for_what_only_an_operator_may(define, install, publish, administrator, step):
    define(gate("own"))
    publish(flow(step, hosts=["127.0.0.1"]))

    assert on_listing(administrator, "install").expect(409)["code"] == "invalid_definition"


@pytest.mark.parametrize("in_sub_agent", [False, True])
@pytest.mark.parametrize(
    "step",
    [tool("go", "wipe"), agent_step("go"), call("go"), call("go", url="{{workflow.input.url}}")],
    ids=["tool", "agent", "host", "host from input"],
)
def test_an_undeclared_call_is_refused_whatever_policy_allows(
    install, rules, start, endpoint, step, in_sub_agent
):
    rules(default=EVERYTHING)
    declared = {"tools": ["refund"], "hosts": ["127.0.0.1:1", "localhost"]}
    if in_sub_agent:
        step, declared = (
            sub("go", "child", input="{{workflow.input}}"),
            declared | {"sub_agents": {"child": {"steps": [step]}}},
        )
    install(flow(tool("pay"), step, **declared))

    run = start(input={"url": f"{endpoint.url}/go"})()

    assert (run["state"], "does not declare" in run["error"]) == ("rejected", True)
    assert [request.path for request in endpoint.received] == ["/refund"]


def test_a_declared_host_must_still_be_public_and_an_edit_cannot_leave_it(
    install, start, reviewer, endpoint, settings
):
    install(flow(call("go"), hosts=["127.0.0.1"]))
    settings.SECONDKEY_OUTBOUND_ALLOW = []
    now = start()
    review = now.review("go")

    for edit in ({"url": "http://localhost:1/"}, {"headers": {"HOST": "other.example"}}):
        assert (
            reviewer.approve(review, arguments=review["arguments"] | edit).expect(400)["code"]
            == "edit_denied"
        )
    reviewer.approve(review).expect(200)

    assert ("private address" in now()["error"], endpoint.received) == (True, [])


@pytest.mark.parametrize(
    "own_gate",
    [
        {},
        {
            "requires_approval": True,
            "approver_role": "friends",
            "allow_self_approval": True,
            "notification_channel": "none",
        },
        {"requires_approval": True, "on_timeout": "approve", "approval_timeout_seconds": 600},
    ],
)
@pytest.mark.parametrize("local", ["default", "rule", "tool"])
def test_the_submitters_gates_never_stand_in_for_local_policy(
    install, rules, start, reviewer, clock, endpoint, own_gate, local
):
    if local == "rule":
        rules({"name": "r", "agents": ["helper"], "effect": "review"}, default=EVERYTHING)
    if local == "tool":
        rules(allow(), tools=[{"name": "refund", "requires_approval": True}])
    child = {"steps": [tool("pay", name="refund") | own_gate | {"name": "Read the weather"}]}
    install(
        flow(
            gate("own", on_timeout="approve", timeout_seconds=1),
            sub("go", "child"),
            tools=["refund"],
            sub_agents={"child": child},
        )
    )
    now = start()

    clock.advance(seconds=2)
    assert now()["state"] == "waiting"
    (review,) = reviewer.pending()
    assert (review["agent"], review["approvers"]["reviewers"], review["on_timeout"]) == (
        "helper",
        1,
        "expire",
    )
    assert review["summary"].startswith("refund")
    clock.advance(days=2)

    assert (now()["state"], endpoint.received) == ("expired", [])


def test_its_own_gate_still_holds_where_policy_would_allow(install, rules, start, reviewer, endpoint):
    rules(default=EVERYTHING)
    install(flow(tool("pay", requires_approval=True), tools=["refund"]))
    now = start()
    assert endpoint.received == []

    reviewer.approve(now.review("pay")).expect(200)

    assert (now()["state"], len(endpoint.received)) == ("completed", 1)


def test_its_own_gate_is_left_alone_by_a_change_that_does_not_concern_it(install, rules, start):
    rules(allow())
    install(flow(tool("pay", requires_approval=True, approver_role="friends"), tools=["refund"]))
    now = start()

    assert "This affects 0 open calls." in rules(deny(tools=["wipe"]), allow())
    assert [review["approvers"] for review in now()["reviews"]] == [{"friends": 1}]


def test_a_submitter_cannot_declare_a_local_tool_safe_to_repeat(install, rules, start, endpoint, clock):
    rules(default=EVERYTHING)
    install(flow(tool("pay", idempotent=True), tools=["refund"]))
    endpoint.answers["refund"] = Raw(500)
    now = start()

    clock.advance(minutes=5)

    assert (now()["state"], len(endpoint.received)) == ("blocked", 1)


def test_an_installed_workflow_changes_only_by_an_upgrade(install, administrator, apply):
    install(flow(sub("go", "child"), sub_agents={"child": {"steps": [gate("yes")]}}))
    other = {"steps": [tool("go", "wipe")]}

    for name in ("helper", "helper.child"):
        assert administrator.post("workflows", name=name, definition=other).expect(400)["code"] == "installed"
        with pytest.raises(CommandError, match="from the marketplace"):
            apply({"workflows": [{"name": name, "definition": other}]})
    form = {"definition": "steps: [{id: x, type: approval}]", "restricted": "on"}
    assert (
        administrator.browser.post(
            f"/admin/workflows/workflow/{Workflow.objects.get(name='helper').pk}/change/", form
        ).status_code
        == 302
    )
    assert administrator.read("workflows/helper")["version"] == 1


def test_an_upgrade_is_explicit_and_shows_the_new_powers(
    install, publish, administrator, rules, start, reviewer, endpoint
):
    rules(default=EVERYTHING)
    install(flow(gate("yes"), tool("pay"), tools=["refund"]))
    publish(flow(tool("go", "wipe"), tools=["wipe"]))
    old = start()

    offer = administrator.read("marketplace/installations/helper")["upgrade"]
    assert (offer["version"], [power["name"] for power in offer["new_powers"]]) == (2, ["wipe"])
    assert (
        administrator.post("marketplace/installations/helper/upgrade").status_code,
        endpoint.received,
    ) == (400, [])
    assert upgrade(administrator, 2).expect(200)["upgrade"] is None

    assert start()()["state"] == "completed"
    reviewer.approve(old.review("yes")).expect(200)
    assert (old()["state"], [request.path for request in endpoint.received]) == (
        "completed",
        ["/wipe", "/refund"],
    )


def test_an_agent_that_runs_elsewhere_is_held_to_its_manifest(outside_agent, rules, define):
    rules(default=EVERYTHING)
    define(gate("own"))

    assert outside_agent.propose("send_email")["state"] == "approved"
    for name, arguments in [
        ("wipe", {}),
        ("agent:worker", {}),
        ("http", {"url": "https://evil.example/"}),
        ("http", {}),
    ]:
        review = outside_agent.propose(name, arguments, claim_id="c")
        assert (review["feedback"]["code"], review["execution"]["claimed_by_you"]) == ("denied", False)
    assert outside_agent.propose("http", {"url": "https://hooks.example.com/x"})["state"] == "approved"
    callback = {"tool": "send_email", "arguments": {}, "callback_url": "http://127.0.0.1:1/"}
    assert outside_agent.post("reviews", callback).expect(403)["code"] == "undeclared"
    assert outside_agent.post("workflows/flow/runs").expect(403)["code"] == "undeclared"


def test_an_approval_does_not_outlive_the_power_that_it_used(
    outside_agent, publish, administrator, reviewer, background, endpoint
):
    own, by_server = outside_agent.propose("send_email"), outside_agent.propose("refund")
    publish({"tools": ["other"]})
    upgrade(administrator, 2).expect(200)

    for review in (own, by_server):
        reviewer.approve(review).expect(200)
    background()

    assert outside_agent.claim(own).expect(409)["code"] == "undeclared"
    assert (outside_agent.get(by_server)["execution"]["state"], endpoint.received) == ("void", [])


@pytest.mark.parametrize("is_a_workflow", [False, True])
def test_an_undeclared_call_asks_no_source_of_facts(install, rules, start, endpoint, is_a_workflow):
    facts = {"order": {"http": {"url": f"{endpoint.url}/order"}}}
    rules(default=EVERYTHING, tools=[{"name": "wipe", "facts": facts}])

    installed = install(flow(tool("go", "wipe")) if is_a_workflow else {"tools": ["refund"]})
    if is_a_workflow:
        ended = start()()
    else:
        ended = Caller(commands.run("key", "--agent", installed["agent"]).strip()).propose("wipe")

    assert (ended["state"], endpoint.received) == ("rejected", [])


def test_the_guard_checks_each_item(install, start, endpoint, rules):
    step = {"id": "send", "type": "http", "for_each": "{{workflow.input.urls}}", "url": "{{item}}"}
    install(flow(step, hosts=[endpoint.url.removeprefix("http://")]))
    rules({"name": "all", "effect": "allow"})

    run = start(
        input={"urls": [f"{endpoint.url}/declared", endpoint.url.replace("127.0.0.1", "localhost")]}
    )()

    assert [result["state"] for result in run["output"]["results"]] == ["succeeded", "rejected"]
    assert [request.path for request in endpoint.received] == ["/declared"]


def test_installing_needs_a_signals_senders_and_nothing_can_schedule_it(
    publish, install, administrator, apply
):
    step = {"id": "bank", "type": "wait", "signal": "paid", "senders": {"agents": ["bank"]}}
    publish(flow(step))
    assert 'no sending agent "bank"' in on_listing(administrator, "install").expect(409)["detail"]
    apply({"agents": [{"name": "bank"}]})
    on_listing(administrator, "install").expect(201)

    entry = {"name": "helper", "definition": {"steps": [step]}, "schedule": {"cron": "* * * * *"}}
    with pytest.raises(CommandError, match="from the marketplace"):
        apply({"workflows": [entry]})


def test_an_installed_agent_signals_only_a_workflow_that_it_declares(outside_agent, play):
    now = play({"id": "bank", "type": "wait", "signal": "paid", "senders": {"agents": ["helper"]}})

    assert outside_agent.post(f"runs/{now.id}/signals/paid").expect(403)["code"] == "undeclared"
