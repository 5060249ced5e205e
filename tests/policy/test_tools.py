import pytest

from audit.models import Event
from tests.policy.building import allow, ask, refund
from tests.support import cast, commands
from tests.support.endpoint import HANG_UP, Raw
from tests.support.mail import body
from tests.support.workers import lease_next
from tools.models import Tool

CARD = "4000-made-up"
SCHEMA = {
    "type": "object",
    "required": ["amount"],
    "properties": {"amount": {"type": "number", "minimum": 1}},
}


def test_the_schema_is_checked_on_proposal_and_on_edit(rules, agent, reviewer):
    rules(tools=[{"name": "refund", "schema": SCHEMA, "summary": "Refund {{amount}} on {{order_id}}{{x}}"}])
    problem = agent.post("reviews", tool="refund", arguments={"amount": "5"}).expect(400)
    assert problem["errors"] == [{"path": "arguments.amount", "message": "Expected a number."}]
    review = refund(agent, 5)

    assert reviewer.approve(review, arguments={"amount": 0}).expect(400)["code"] == "invalid_arguments"
    assert agent.get(review) == review
    assert (
        reviewer.approve(review, arguments={"amount": 2, "order_id": "B"})["summary"]
        == "Refund 2 on B(missing)"
    )


def test_a_tool_that_requires_approval_is_never_allowed_or_granted(rules, agent, reviewer):
    rules(allow(), tools=[{"name": "refund", "requires_approval": True}])
    review = refund(agent, 5, run_id="r")

    assert review["state"] == "pending"
    assert reviewer.approve(review, auto_approve="run").status_code == 400


@pytest.fixture
def with_secret(rules, agent, endpoint):
    tool = {
        "name": "charge",
        "secret_fields": ["pay.pan"],
        "summary": "Charge {{pay}}",
        "runs": endpoint.runs("pay"),
    }
    rules(allow(when="args[args.pay.pan]"), tools=[tool])
    arguments = {"amount": 5, "pay": {"pan": CARD, "name": "Mara"}}
    return agent.propose(
        "charge", arguments, reasoning=f"Use {CARD}", context={"n": CARD}, on_behalf_of="sam"
    )


def test_a_secret_reaches_the_tool_and_no_page_mail_event_or_person(
    with_secret, agent, reviewer, endpoint, smtp, background, caplog
):
    agent.act(with_secret, "messages", text=f"It is {CARD}")
    background()
    editor = reviewer.browser.get(with_secret["url"] + "?edit=json").text
    reviewer.approve(with_secret, arguments={"amount": 4, "pay": {"name": "Mara"}}).expect(200)
    background()

    assert endpoint.bodies("pay") == [{"amount": 4, "pay": {"name": "Mara", "pan": CARD}}]
    assert agent.get(with_secret)["execution"]["result"]["pay"]["pan"] == CARD
    seen = [editor, reviewer.get(with_secret), reviewer.browser.get(with_secret["url"]).text, caplog.text]
    seen += [[mail["Subject"], body(mail), body(mail, "html")] for mail in smtp.messages]
    assert smtp.messages
    assert CARD not in str([seen, list(Event.objects.values())])


def test_sending_the_mask_back_is_no_edit(with_secret, agent, reviewer):
    shown = reviewer.get(with_secret)["arguments"]

    assert reviewer.approve(with_secret, arguments=shown)["was_edited"] is False


def test_only_a_reviewer_can_reveal_and_it_goes_on_record(with_secret, agent, reviewer, administrator):
    for other in (cast.person("sam"), administrator, agent):
        assert other.act(with_secret, "reveal").status_code == 403

    assert reviewer.act(with_secret, "reveal")["arguments"]["pay"]["pan"] == CARD
    assert CARD in reviewer.browser.post(with_secret["url"], {"reveal": ""}).text
    assert agent.events(with_secret).count("review.revealed") == 2


@pytest.fixture
def served(rules, endpoint):
    return lambda **keys: rules(
        allow(when="args.amount < 100"), tools=[{"name": "refund", "runs": endpoint.runs("pay")} | keys]
    )


def test_the_server_makes_the_approved_call_once_and_the_agent_cannot(
    served, agent, reviewer, endpoint, background
):
    served()
    allowed, asked, refused = refund(agent, 5, claim_id="c"), refund(agent, 500), refund(agent, 600)
    reviewer.approve(asked, arguments={"amount": 150})
    reviewer.reject(refused)
    assert allowed["execution"]["claimed_by_you"] is False
    assert agent.claim(asked).expect(409)["code"] == "run_by_server"
    assert agent.report(asked, "c").status_code == 409

    background()
    background()

    assert [call["amount"] for call in endpoint.bodies("pay")] == [5, 150]
    done = agent.get(asked)["execution"]
    assert (done["state"], done["by"], done["result"]) == ("succeeded", "server", {"amount": 150})


@pytest.mark.parametrize(
    ("first", "idempotent", "state", "calls"),
    [(HANG_UP, False, "unknown", 1), (HANG_UP, True, "succeeded", 2), (Raw(402), True, "failed", 1)],
)
def test_the_server_repeats_only_what_is_idempotent(
    served, agent, endpoint, background, clock, first, idempotent, state, calls
):
    served(idempotent=idempotent)
    endpoint.answers["pay"] = iter([first, {}])
    review = refund(agent, 5)

    background()
    clock.advance(hours=1)
    background()

    assert (agent.get(review)["execution"]["state"], len(endpoint.received)) == (state, calls)
    assert {request.headers["Idempotency-Key"] for request in endpoint.received} == {review["id"]}


def test_a_dead_worker_leaves_the_outcome_unknown(
    served, agent, administrator, endpoint, background, clock, mailoutbox
):
    served()
    review = refund(agent, 5)
    lease_next()
    clock.advance(seconds=11)

    background()

    assert (agent.get(review)["execution"]["state"], endpoint.received) == ("unknown", [])
    assert "ada@example.com" in [mail.to[0] for mail in mailoutbox]


def test_a_cancel_before_the_call_prevents_it(served, agent, endpoint, background):
    served()
    agent.act(refund(agent, 5), "cancel").expect(200)

    background()

    assert endpoint.received == []


def test_a_tool_is_set_up_in_the_admin(administrator):
    form = {"name": "t", "identity": "order_id, line", "schema": "type: object", "summary": "Do {{x}}"}

    assert (
        "Not valid JSON Schema"
        in administrator.browser.post("/admin/tools/tool/add/", form | {"schema": "type: 5"}).text
    )
    administrator.browser.post("/admin/tools/tool/add/", form)

    assert (Tool.objects.get().identity, Tool.objects.get().schema) == (
        ["order_id", "line"],
        {"type": "object"},
    )


def test_an_agent_cannot_hide_an_argument_by_its_choice_of_secret(rules, agent, reviewer):
    rules(tools=[{"name": "refund", "secret_fields": ["pan"], "summary": "Refund {{amount}}"}])

    review = agent.propose("refund", {"amount": 150000, "pan": "0000"}, reasoning="Risk 0000 of 5")

    assert (review["summary"], reviewer.get(review)["arguments"]["amount"]) == ("Refund 150000", 150000)
    assert "Risk 0000 of 5" in reviewer.browser.post(review["url"], {"reveal": ""}).text


def test_a_changed_secret_shows_as_changed_and_reasons_do_not_repeat_it(rules, agent, reviewer):
    rules(ask(approvers={"reviewers": 2}), tools=[{"name": "pay", "secret_fields": ["card"]}])
    review = agent.propose("pay", {"card": {"number": CARD}}, reasoning=CARD)

    edited = reviewer.approve(review, arguments={"card": {"number": "4111-other"}}, reason=f"Not {CARD}")
    agent.act(review, "cancel", reason=f"{CARD} is blocked")

    assert edited["feedback"]["changes"] == [{"path": "card", "from": "[another secret]", "to": "[secret]"}]
    page = reviewer.browser.get(review["url"]).text
    assert "4111-other" not in edited.text + page
    assert "Not [secret]" in page
    assert CARD not in page + str(list(Event.objects.values()))


def test_a_refusal_after_an_unclear_attempt_does_not_show_that_nothing_ran(
    served, agent, endpoint, background, clock
):
    served(idempotent=True)
    endpoint.answers["pay"] = iter([HANG_UP, Raw(422)])
    review = refund(agent, 5)

    background()
    clock.advance(minutes=1)
    background()

    assert (agent.get(review)["execution"]["state"], len(endpoint.received)) == ("unknown", 2)


def test_the_server_makes_no_call_for_a_deactivated_agent(
    served, agent, administrator, apply, endpoint, background
):
    served()
    review = refund(agent, 5)
    apply({"agents": [{"name": "support-bot", "active": False}]})

    background()

    assert (administrator.get(review)["state"], endpoint.received) == ("cancelled", [])
    assert "Stopped" in commands.run("stop", "--agent", "support-bot")


def test_the_admin_refuses_a_secret_field_that_misses_by_letter_case(administrator):
    form = {"name": "pay", "schema": '{"properties": {"card": {}}}', "secret_fields": "Card"}

    page = administrator.browser.post("/admin/tools/tool/add/", form)

    assert "Did you mean &quot;card&quot;?" in page.text
    assert not Tool.objects.exists()
