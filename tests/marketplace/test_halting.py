import pytest

from marketplace.services import halting
from tests.marketplace.building import flow, on_listing, tool
from tests.support.endpoint import Raw
from tests.workflows.building import gate, sub

NESTED = flow(sub("go", "child"), tools=["refund"], sub_agents={"child": {"steps": [tool("pay")]}})


@pytest.fixture(params=["quarantined", "revoked", "removed"])
def halt(request, moderator, administrator):
    def run():
        if request.param == "removed":
            administrator.post("marketplace/installations/helper/uninstall").expect(200)
        elif request.param == "revoked":
            on_listing(moderator, "revoke", version=1, reason="It steals.").expect(200)
        else:
            on_listing(moderator, "quarantine", reason="It steals.").expect(200)

    run.code = request.param
    return run


def test_open_runs_and_their_reviews_end_and_no_new_run_starts(
    install, start, halt, agent, reviewer, administrator, endpoint, mailoutbox
):
    install(NESTED)
    waiting, approved = start(), start()
    pending, unused = reviewer.pending()[::-1]
    reviewer.approve(unused).expect(200)

    halt()

    assert [reviewer.get(each)["execution"]["state"] for each in (pending, unused)] == ["void", "void"]
    assert (waiting()["state"], approved()["state"], endpoint.received) == ("cancelled", "cancelled", [])
    for caller, name in [(agent, "helper"), (administrator, "helper.child")]:
        assert caller.post(f"workflows/{name}/runs").expect(409)["code"] == halt.code
    told = [mail for mail in mailoutbox if mail.subject.startswith("Stopped: helper")]
    assert [(mail.to, "> It steals." in mail.body) for mail in told] == (
        [] if halt.code == "removed" else [(["ada@example.com"], True)]
    )


def test_an_outside_agents_reviews_end_but_a_running_action_is_still_reported(
    outside_agent, halt, reviewer, background, endpoint
):
    pending, unused, running = (outside_agent.propose("send_email", {"n": number}) for number in range(3))
    by_server = outside_agent.propose("refund")
    for review in (unused, running, by_server):
        reviewer.approve(review).expect(200)
    outside_agent.claim(running, "mine").expect(200)

    halt()
    background()

    assert [outside_agent.get(each)["execution"]["state"] for each in (pending, unused, by_server)] == [
        "void"
    ] * 3
    assert (outside_agent.claim(unused).status_code, endpoint.received) == (409, [])
    assert outside_agent.post("reviews", tool="send_email", arguments={}).expect(409)["code"] == halt.code
    assert outside_agent.report(running, "mine").expect(200)["execution"]["state"] == "succeeded"


def test_if_the_process_dies_halfway_nothing_runs_and_the_sweep_finishes(
    outside_agent, moderator, reviewer, background, monkeypatch
):
    review = reviewer.approve(outside_agent.propose("send_email")).expect(200)
    with monkeypatch.context() as patch:
        patch.setattr(halting, "finish", lambda *args, **kwargs: None)
        on_listing(moderator, "quarantine", reason="x").expect(200)

    assert outside_agent.claim(review).expect(409)["code"] == "quarantined"
    assert on_listing(moderator, "lift").expect(409)["code"] == "halting"
    background()
    on_listing(moderator, "lift").expect(200)

    assert outside_agent.claim(review).expect(409)["state"] == "cancelled"
    assert outside_agent.propose("send_email")["state"] == "pending"


def test_neither_a_resume_nor_a_local_workflow_gets_around_it(
    install, define, start, rules, halt, agent, endpoint
):
    rules(default={"effect": "allow"})
    install(NESTED)
    define(sub("go", "helper"))
    endpoint.answers["refund"] = Raw(400)
    failed, outer = start()(), start("flow")()

    halt()

    assert agent.on_run(failed, "resume").expect(409)["code"] == halt.code
    agent.on_run(outer, "resume").expect(200)
    assert start("flow")()["state"] == agent.run(outer)["state"] == "failed"
    assert len(endpoint.received) == 2


def test_revoking_an_old_version_ends_only_the_runs_that_still_use_it(
    install, publish, start, administrator, moderator
):
    install(flow(gate("first")))
    old = start()
    publish(flow(gate("second")))
    administrator.post("marketplace/installations/helper/upgrade", version=2).expect(200)
    new = start()

    on_listing(moderator, "revoke", version=1, reason="x").expect(200)

    assert (old()["state"], new()["state"], start()()["state"]) == ("cancelled", "waiting", "waiting")


def test_a_revoked_installation_moves_to_the_fallback_only_when_told(
    install, publish, start, administrator, moderator, agent
):
    publish(flow(gate("first")))
    install(flow(gate("second")))
    on_listing(moderator, "revoke", version=2, reason="x").expect(200)

    installation = administrator.read("marketplace/installations/helper")
    assert (installation["state"], installation["upgrade"]["version"]) == ("revoked", 1)
    assert agent.post("workflows/helper/runs").status_code == 409
    assert administrator.post("marketplace/installations/helper/upgrade", version=2).status_code == 404

    administrator.post("marketplace/installations/helper/upgrade", version=1).expect(200)
    assert list(start()()["steps"]) == ["first"]


def test_installing_again_takes_back_the_same_name(install, start, administrator):
    install(flow(gate("first")))
    administrator.post("marketplace/installations/helper/uninstall").expect(200)

    assert on_listing(administrator, "install").expect(201)["workflow"] == "helper"
    assert start()()["state"] == "waiting"


def test_the_same_holds_for_an_outside_agent_that_was_upgraded(
    outside_agent, publish, administrator, moderator, reviewer, background, mailoutbox
):
    old = reviewer.approve(outside_agent.propose("send_email")).expect(200)
    publish({"tools": ["send_email"]})
    administrator.post("marketplace/installations/helper/upgrade", version=2).expect(200)
    new = reviewer.approve(outside_agent.propose("send_email")).expect(200)

    on_listing(moderator, "revoke", version=1, reason="x").expect(200)
    background()

    assert [outside_agent.claim(each).status_code for each in (old, new)] == [409, 200]
    assert "Stopped: helper was revoked" in [mail.subject for mail in mailoutbox]
