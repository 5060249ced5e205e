import pytest

SCHEMA = {
    "properties": {
        "amount": {"anyOf": [{"type": "number", "exclusiveMinimum": 0, "maximum": 2000}, {"type": "null"}]},
        "lines": {"type": "array", "items": {"$ref": "#/$defs/Line"}},
        "on": {"type": "string", "format": "date", "pattern": "^[0-9]{4}-"},
    },
    "$defs": {
        "Line": {"properties": {"speed": {"$ref": "#/$defs/Speed"}}},
        "Speed": {"enum": ["slow", "fast"]},
    },
}
ARGUMENTS = {"amount": 20, "lines": [{"speed": "slow"}], "on": "2026-01-02"}


def fields_of(reviewer, review):
    form = reviewer.browser.get(f"{review['url']}?edit=fields").context["form"]
    return {field.label: field for field in form.fields.values()}


def test_limits_reach_the_form_through_references_and_optional_types(agent, reviewer):
    fields = fields_of(reviewer, agent.propose("refund", ARGUMENTS, edit_schema=SCHEMA))

    assert fields["amount"].help_text == "Must be at most 2000. Must be more than 0."
    assert [label for _, label in fields["lines[0].speed"].choices] == ["slow", "fast"]
    assert fields["on"].help_text == "A date, such as 2026-01-31."


@pytest.mark.parametrize(
    ("edit", "message"),
    [({"amount": -5}, "Must be more than 0."), ({"on": "Monday"}, "Expected a date, such as 2026-01-31.")],
)
def test_a_refused_edit_names_the_limit(agent, reviewer, edit, message):
    review = agent.propose("refund", ARGUMENTS, edit_schema=SCHEMA)

    problem = reviewer.approve(review, arguments=ARGUMENTS | edit).expect(400)

    assert [each["message"] for each in problem["errors"]] == [message]


def test_a_schema_that_refers_to_itself_still_gives_a_form(agent, reviewer):
    review = agent.propose("refund", ARGUMENTS, edit_schema={"allOf": [{"$ref": "#"}] * 50})

    assert list(fields_of(reviewer, review)) == ["amount", "lines[0].speed", "on"]


@pytest.mark.parametrize(("typed", "note"), [("", None), ("Call first", "Call first")])
def test_a_null_is_edited_as_its_declared_type(agent, reviewer, typed, note):
    schema = {"properties": {"note": {"anyOf": [{"type": "string"}, {"type": "null"}]}}}
    review = agent.propose("refund", {"note": None}, edit_schema=schema)
    form = {"payload_hash": review["payload_hash"], "decision": "approve", "edit": "fields", "value-0": typed}

    reviewer.browser.post(review["url"], form)

    assert (agent.get(review)["state"], agent.get(review)["arguments"]) == ("approved", {"note": note})
