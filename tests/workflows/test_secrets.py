"""A value in a tool's secret field is hidden in every run and review under the same outermost run."""

import pytest

from notifications.notices import describers
from tests.support.endpoint import Raw
from tests.support.mail import body
from tests.workflows.building import agent_step, call, gate, sub

CARD = "4000 made-up"
INPUT = "{{workflow.input}}"


def pay(pan="{{workflow.input.card}}", **keys):
    return {"id": "pay", "type": "tool", "tool_name": "pay", "input": {"pan": pan, "n": 5}} | keys


def ask(id="ok", **keys):
    return gate(id, data=INPUT, context=INPUT, instructions="Charge {{workflow.input.card}}?", **keys)


@pytest.fixture
def shown(rules, endpoint, administrator, agent, smtp, background):
    """Gives everything that the API, pages, webhooks and mail show of every run and review."""
    rules(tools=[{"name": "pay", "runs": endpoint.runs("pay"), "secret_fields": ["pan"]}])

    def read():
        background()
        runs = administrator.read("runs")["results"]
        ids = [step["review_id"] for run in runs for step in run["steps"] if step["review_id"]]
        reviews = [administrator.get({"id": id}) for id in ids]
        urls = ["/admin/workflows/run/", *(each["url"] for each in [*runs, *reviews])]
        pages = [administrator.browser.get(url) for url in urls]
        assert {page.status_code for page in pages} == {200}
        webhooks = [describers["run"](run["id"]) for run in runs] + [describers["review"](id) for id in ids]
        mail = [[each["Subject"], body(each), body(each, "html")] for each in smtp.messages]
        return str([runs, reviews, agent.read("runs"), [page.text for page in pages], webhooks, mail])

    return read


FAMILIES = {
    "into a child": {"inner": [pay()], "flow": [ask(), sub("s", "inner", input=INPUT)]},
    "into a grandchild, renamed": {
        "inner": [pay("{{workflow.input.number}}")],
        "middle": [sub("s", "inner", input={"number": "{{workflow.input.card}}"})],
        "flow": [ask(), sub("s", "middle", input=INPUT)],
    },
    "from the parent": {"inner": [ask()], "flow": [sub("s", "inner", input=INPUT), pay()]},
    "between siblings": {
        "asks": [ask()],
        "pays": [pay()],
        "flow": [sub("a", "asks", input=INPUT), sub("b", "pays", input=INPUT)],
    },
    "out of a child": {"inner": [ask()], "flow": [sub("s", "inner", input=INPUT), pay("{{s.data.card}}")]},
    "through an approval": {"flow": [ask(output="agreed"), pay("{{agreed.data.card}}")]},
    "inside longer text": {"flow": [ask(), pay("Card {{workflow.input.card}}")]},
    "through another gated call": {
        "inner": [pay()],
        "flow": [
            call("log", url="ENDPOINT/log/{{workflow.input.card}}", body=INPUT, requires_approval=True),
            sub("s", "inner", input=INPUT),
        ],
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_a_secret_is_hidden_before_and_after_it_is_used(shown, define, play, reviewer, endpoint, family):
    for name, steps in FAMILIES[family].items():
        define(*steps, name=name)
    run = play(input={"card": CARD, "note": "in plain view"})
    before = shown()
    [review] = reviewer.pending()

    reviewer.approve(review, arguments=review["arguments"]).expect(200)

    assert "made-up" not in before + shown()
    assert "in plain view" in str(review["arguments"])
    assert run()["state"] == "completed"
    assert CARD in endpoint.bodies("pay")[0]["pan"]


def test_an_error_that_repeats_a_secret_is_masked_in_every_run(shown, define, play, endpoint):
    endpoint.answers["pay"] = Raw(402, f"{CARD} is blocked".encode())
    define(pay(), name="inner")

    run = play(sub("s", "inner", input=INPUT), input={"card": CARD})

    assert "[secret] is blocked" in run()["error"]
    assert "made-up" not in shown()


def test_a_result_that_becomes_a_secret_is_hidden_on_its_own_review(shown, define, play, reviewer, endpoint):
    endpoint.answers["worker"] = {"card": CARD}
    define(pay(), name="inner")
    run = play(agent_step("look_up", requires_approval=True), sub("s", "inner", input="{{look_up}}"))

    reviewer.approve(run.review("look_up")).expect(200)

    assert "made-up" not in shown()
    assert run.review("look_up")["execution"]["result"] == {"card": "[secret]"}


def test_a_starter_cannot_hide_an_argument_of_the_call_by_its_choice_of_secret(shown, play):
    step = pay(input={"pan": "{{workflow.input.card}}", "amount": 150000}, requires_approval=True)

    run = play(step, input={"card": "150000"})

    assert run.review("pay")["arguments"] == {"pan": "[secret]", "amount": 150000}


def test_a_reason_that_quotes_a_secret_does_not_carry_it_into_the_audit_trail(shown, define, agent):
    define(ask(), pay())
    run = agent.start("flow", {"card": CARD})

    agent.on_run(run, "cancel", reason=f"The card {CARD} was stolen.").expect(200)

    assert agent.read(f"runs/{run['id']}/events")["results"][-1]["data"] == {
        "reason": "The card [secret] was stolen."
    }
