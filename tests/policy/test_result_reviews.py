import pytest

from reviews.models import Review
from tests.operations.test_retention import stored
from tests.policy.building import allow, ask
from tests.support import cast, commands
from tests.support.endpoint import Raw
from tests.support.mail import body
from tests.support.pages import words
from tests.workflows.building import agent_step

SALARY = "48 300 SEK"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(40)
READ = {"id": "read", "type": "tool", "tool_name": "payslip", "input": {"who": "bo"}}
guarded = allow("payslips", tools=["payslip"], review_result=True)


@pytest.fixture
def policy(rules, endpoint):
    endpoint.answers["payslip"] = {"name": "Bo", "salary": SALARY}

    def load(*these, **tool):
        return rules(*these, tools=[{"name": "payslip", "runs": endpoint.runs("payslip"), **tool}])

    load(guarded)
    return load


@pytest.fixture
def called(policy, agent, background):
    def call(**fields):
        review = agent.propose("payslip", {"who": "bo"}, **fields)
        background()
        return review

    return call


def held(person):
    [review] = [each for each in person.pending() if each["kind"] == "result"]
    return review


def execution(agent, call):
    found = agent.get(call)["execution"]
    return found["state"], found["result"]


def test_the_agent_gets_the_result_only_once_a_person_has_released_it(called, agent, reviewer, endpoint):
    call = called()
    result = held(reviewer)
    assert execution(agent, call) == ("claimed", None)
    assert result["arguments"] == {"result": {"name": "Bo", "salary": SALARY}}
    page = reviewer.browser.get(result["url"]).text
    assert all(text in page for text in (SALARY, "What came back", "Release", "Withhold", "payslip"))

    reviewer.approve(result).expect(200)

    assert execution(agent, call) == ("succeeded", {"name": "Bo", "salary": SALARY})
    assert len(endpoint.calls("payslip")) == 1


def test_the_agent_gets_the_result_as_edited(called, agent, reviewer):
    call = called()
    assert "only field" in reviewer.approve(held(reviewer), arguments={"name": "Bo"}).expect(400)["detail"]

    reviewer.approve(held(reviewer), arguments={"result": {"name": "Bo"}}).expect(200)

    assert execution(agent, call) == ("succeeded", {"name": "Bo"})
    assert SALARY not in str([agent.read("reviews"), agent.events(call)])


@pytest.mark.parametrize("ending", ["reject", "cancel", "expire"])
def test_whatever_is_not_released_is_withheld(called, rules, agent, reviewer, clock, background, ending):
    rules(guarded, default={"timeout": "1h", "on_timeout": "approve"})
    call, result = called(), held(reviewer)

    if ending == "reject":
        reviewer.reject(result, reason=f"Not {SALARY}").expect(200)
    elif ending == "cancel":
        reviewer.act(result, "cancel").expect(200)
    else:
        clock.advance(hours=2)
        background()

    assert execution(agent, call) == ("succeeded", {"withheld": True})
    assert SALARY not in str([agent.get(call), agent.events(call)])
    assert "ithheld" in reviewer.browser.get(result["url"]).text


def test_neither_the_agent_nor_the_requester_can_reach_it_and_nothing_sent_out_holds_it(
    called, apply, agent, owner, reviewer, endpoint, smtp, background, settings
):
    settings.SECONDKEY_OUTBOUND_ALLOW = ["127.0.0.1"]
    requester = cast.person("rhea", "reviewers", admin=True)
    apply({"receivers": [{"name": "all", "channel": "webhook", "url": f"{endpoint.url}/hook"}]})
    call = called(on_behalf_of="rhea", callback_url=f"{endpoint.url}/callback")
    result = held(reviewer)
    reviewer.act(result, "messages", text=f"Is {SALARY} right?").expect(200)

    for outsider in (agent, owner, requester):
        outsider.request("GET", f"reviews/{result['id']}").expect(404)
        assert [each["kind"] for each in outsider.read("reviews?q=payslip")["results"]] in ([], ["action"])
    requester.approve(result).expect(404)
    reviewer.act(result, "pass", to="rhea").expect(400, 403)
    assert result["id"] not in str(requester.read("reviews?scope=all"))
    for url in ["/admin/", "/admin/reviews/review/", "/account/requests/", call["url"], result["url"]]:
        assert SALARY not in requester.browser.get(url).text
    reviewer.reject(result, reason=f"{SALARY} is private").expect(200)
    background()

    sent = [each.text for each in endpoint.received]
    assert any(result["id"] in each for each in sent)
    assert "withheld" in endpoint.calls("callback")[-1].text
    assert SALARY not in str([sent, [body(each) + body(each, "html") for each in smtp.messages]])
    assert SALARY not in commands.run("export", "decisions")


def test_an_error_is_held_too_and_that_of_an_unclear_attempt_is_not_kept(called, agent, reviewer, endpoint):
    endpoint.answers["payslip"] = iter([Raw(400, SALARY.encode()), Raw(500, SALARY.encode())])
    refused = called()
    assert execution(agent, refused) == ("claimed", None)

    reviewer.approve(held(reviewer)).expect(200)
    unclear = called()

    assert execution(agent, refused) == ("failed", {"error": f"The reply was HTTP 400: {SALARY}"})
    assert execution(agent, unclear)[0] == "unknown"
    assert SALARY not in str(agent.get(unclear))


def test_a_review_rules_own_approvers_decide_and_a_grant_does_not(policy, called, agent, background):
    policy(ask(tools=["payslip"], approvers={"finance": 1}, review_result=True))
    fay = cast.person("fay", "finance")
    fay.approve(called(run_id="r"), auto_approve="run").expect(200)
    second = called(run_id="r")

    assert (second["decided_by_kind"], execution(agent, second)) == ("grant", ("claimed", None))
    assert [each["approvers"] for each in fay.pending()] == [{"finance": 1}] * 2


@pytest.mark.parametrize(("before", "after"), [(True, False), (False, True)])
def test_a_change_of_policy_can_only_add_it(policy, called, agent, reviewer, background, before, after):
    policy(ask(tools=["payslip"], review_result=before))
    call = called()
    policy(ask(tools=["payslip"], review_result=after))

    reviewer.approve(call).expect(200)
    background()

    assert execution(agent, call) == ("claimed", None)


@pytest.mark.parametrize("rule", [{"when": "args.missing == 1"}, {"sample": 1}])
def test_it_applies_when_its_allow_rule_sent_the_call_to_a_person(
    policy, called, agent, reviewer, background, rule
):
    policy(guarded | rule)
    reviewer.approve(call := called()).expect(200)
    background()

    assert execution(agent, call) == ("claimed", None)


def test_an_earlier_rule_without_it_is_unaffected(policy, called, agent):
    policy(allow("own", tools=["payslip"], when="args.who == 'bo'"), guarded)

    assert execution(agent, called())[0] == "succeeded"


def test_a_secret_that_the_result_repeats_is_masked(policy, agent, reviewer, endpoint, background):
    policy(guarded, secret_fields=["token"])
    endpoint.answers["payslip"] = {"link": "https://hr.example.com/?t=tok-12345"}
    call = agent.propose("payslip", {"token": "tok-12345"})
    background()
    result = held(reviewer)

    assert "tok-12345" not in str(result) + reviewer.browser.get(result["url"]).text
    reviewer.approve(result).expect(200)
    assert execution(agent, call)[1] == endpoint.answers["payslip"]


def test_policy_says_where_it_cannot_work(rules):
    assert 'the server does not run "refund"' in rules(allow(tools=["refund"], review_result=True))
    with pytest.raises(Exception, match="A denied call has no result"):
        rules({"name": "no", "effect": "deny", "review_result": True})


def test_a_step_goes_on_with_what_was_released(policy, play, reviewer, endpoint):
    now = play(READ, agent_step("tell", input="{{read}}"))
    assert (now()["state"], now()["steps"]["read"]["output"]) == ("running", None)
    assert SALARY not in str(now())

    reviewer.approve(held(reviewer), arguments={"result": {"name": "Bo"}}).expect(200)

    assert now()["state"] == "completed"
    assert endpoint.bodies("worker") == [{"name": "Bo"}]


def test_a_step_whose_result_is_withheld_fails_and_never_runs_again(policy, play, agent, reviewer, endpoint):
    now = play(READ, agent_step("tell"))

    reviewer.reject(held(reviewer)).expect(200)

    assert (now()["state"], now()["steps"]["read"]["output"]) == ("failed", {"withheld": True})
    assert now.review("read", agent)["execution"]["state"] == "succeeded"
    assert agent.on_run(now(), "resume").expect(409)["code"] == "result_withheld"
    assert [each.path for each in endpoint.received] == ["/payslip"]


def test_a_retried_steps_error_is_on_no_page(policy, play, administrator, endpoint):
    policy(guarded, idempotent=True)
    endpoint.answers["payslip"] = Raw(503, SALARY.encode())
    run = play(READ | {"retry": {"max_attempts": 2}})()

    assert run["steps"]["read"]["attempts"] == 1
    assert SALARY not in str(run) + administrator.browser.get(run["url"]).text


def test_a_file_that_a_step_fetched_is_held_with_its_result(rules, play, agent, reviewer, endpoint):
    rules(allow(tools=["http"], review_result=True))
    endpoint.answers["scan"] = Raw(200, PNG, (("Content-Type", "image/png"),))
    now = play({"id": "scan", "type": "http", "method": "GET", "url": "ENDPOINT/scan"})
    result = held(reviewer)
    path = f"/api/v1/attachments/{result['attachments'][0]['id']}"

    def status(caller):
        return reviewer.browser.get(path, headers={"Authorization": f"Bearer {caller.key}"}).status_code

    assert (status(reviewer), status(agent)) == (200, 404)
    reviewer.approve(result).expect(200)
    assert (now()["state"], status(agent)) == ("completed", 200)


def test_retention_empties_a_result_that_was_withheld(called, reviewer, clock):
    called()
    reviewer.reject(held(reviewer)).expect(200)
    clock.advance(days=2)

    commands.run("purge", "--older-than", "1d")

    assert SALARY not in str(list(Review.objects.values()))


def test_an_administrator_who_requested_it_finds_nothing_of_it_in_the_trail_or_the_inbox(
    called, agent, reviewer, administrator
):
    requester = cast.person("rhea", admin=True)
    called(on_behalf_of="rhea")
    result = held(reviewer)
    Review.objects.filter(pk=result["id"]).update(stranded=True)
    assert [result["id"] in each.browser.get("/admin/").text for each in (administrator, requester)] == [
        True,
        False,
    ]
    reviewer.reject(result, reason=f"{SALARY} is private").expect(200)
    reviewer.reject(agent.propose()).expect(200)

    def read_by(person):
        export = person.browser.get("/admin/audit/event/export.jsonl").getvalue().decode()
        return export + person.browser.get("/admin/audit/event/?q=private").text

    assert SALARY in read_by(administrator)
    assert SALARY not in read_by(requester)
    assert '<option value="review.rejected"' in read_by(requester)


def test_a_guess_at_a_withheld_result_is_not_confirmed(called, agent, reviewer):
    called(run_id="r")
    result = held(reviewer)
    reviewer.reject(result, reason="Private.").expect(200)

    guess = agent.propose("payslip", result["arguments"], run_id="r")

    assert (guess["state"], guess["decided_by_kind"]) == ("approved", "rule")


def test_its_page_speaks_of_releasing(called, reviewer):
    called()
    result = held(reviewer)
    assert "the caller does not see this" in words(reviewer.browser.get(result["url"]))

    reviewer.approve(result).expect(200)

    assert "rita released it" in words(reviewer.browser.get(result["url"]))


@pytest.mark.parametrize("in_a_run", [False, True])
def test_erasing_a_call_erases_its_result_even_if_that_names_nobody(called, play, reviewer, in_a_run):
    play(READ, input={"for": "Bo Ek"}) if in_a_run else called(reasoning="For Bo Ek.")
    reviewer.approve(held(reviewer)).expect(200)

    commands.run("erase", "--matching", "Bo Ek")

    assert SALARY not in stored()
