import pytest

from tests.policy.building import allow, deny

SCHEMA = {
    "type": "object",
    "required": ["size", "count"],
    "properties": {
        "size": {
            "type": "string",
            "oneOf": [{"const": "s", "title": "Small"}, {"const": "l", "title": "Large"}],
        },
        "count": {"type": "integer", "minimum": 1},
        "gift": {"type": "boolean", "description": "<b>Wrap</b> it"},
        "extras": {"type": "array", "items": {"type": "string", "enum": ["card", "bow"]}},
        "mail": {"type": "string", "format": "email"},
    },
}


def question(agent, schema=SCHEMA, **fields):
    return agent.post("reviews", kind="question", instructions="Which one?", response_schema=schema, **fields)


def test_the_form_gives_a_typed_answer_back_to_the_agent(agent, reviewer):
    review = question(agent).expect(201)
    form = {"payload_hash": review["payload_hash"], "decision": "approve", "answer-0": "l", "answer-1": "0"}
    refused = reviewer.browser.post(review["url"], form).text
    assert 'role="alert">Must be at least 1.' in refused
    assert "<b>Wrap" not in refused
    assert "Must be at least 1." in reviewer.browser.get(review["url"]).text

    reviewer.browser.post(review["url"], form | {"answer-1": "2", "answer-2": "false", "answer-3": ["bow"]})

    answered = agent.get(review)
    assert answered["answer"] == {"size": "l", "count": 2, "gift": False, "extras": ["bow"]}
    assert (answered["feedback"]["code"], agent.claim(review).status_code) == ("answered", 409)


@pytest.mark.parametrize(
    "answer", [None, "l", {"size": "m", "count": 1}, {"size": "s", "count": 1, "mail": "x"}]
)
def test_an_answer_must_fit(agent, reviewer, answer):
    assert reviewer.approve(question(agent).json(), answer=answer).expect(400)["code"] == "invalid_answer"


@pytest.mark.parametrize(
    "field",
    [
        {"type": "object"},
        {"type": "array"},
        {"type": "string", "pattern": "a"},
        {"type": "number", "minimum": "1"},
    ],
)
def test_only_the_flat_subset_is_accepted(agent, field):
    assert (
        question(agent, {"properties": {"a": field}})
        .expect(400)["errors"][0]["path"]
        .startswith("response_schema")
    )


@pytest.mark.parametrize("rule", [allow(), deny()])
def test_no_rule_answers_a_question_and_a_refusal_is_not_remembered(rules, agent, reviewer, rule):
    rules(rule, default={"timeout": 60, "on_timeout": "approve"})
    reviewer.reject(question(agent, None).json()).expect(200)

    again = question(agent, None).expect(201)

    assert (again["state"], again["on_timeout"]) == ("pending", "expire")
    assert reviewer.approve(again, answer="The blue one")["answer"] == "The blue one"
    assert reviewer.approve(again, answer="The red one").status_code == 409


@pytest.mark.parametrize(
    ("default", "offered"), [("Hello", "Hello"), ("Hi" + "\n" * 300 + "wire", ""), ("ok\u200b", "")]
)
def test_a_default_is_offered_only_if_it_can_be_read_whole(agent, reviewer, default, offered):
    review = question(agent, {"properties": {"a": {"type": "string", "default": default}}}).expect(201)

    assert reviewer.browser.get(review["url"]).context["answer_form"]["answer-0"].value() == offered
