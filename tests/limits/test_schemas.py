import pytest
from django.db import connection

from core.exactjson import Number
from core.schemas import pool
from tests.workflows.building import gate

DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


@pytest.fixture
def edit(agent, reviewer):
    """What is wrong with this edit of the argument "x", under these rules for it."""

    def faults(rules, value, **root):
        review = agent.propose("refund", {}, edit_schema={"properties": {"x": rules}, **root})
        reply = reviewer.approve(review, arguments={"x": value}).expect(200, 400)
        return [f"{each['path']}: {each['message']}" for each in reply.get("errors", [])]

    return faults


@pytest.mark.parametrize(
    ("rules", "fits", "misfits"),
    [
        ({"pattern": r"^[\p{L} ]+$"}, "Zoë Ng", "R2"),
        ({"pattern": r"^\d+$"}, "12", "\u0661\u0662"),
        ({"pattern": r"^[\d$]+$"}, "$12", "12\n"),
        ({"pattern": r"^\w+$"}, "José", "a b"),
        ({"pattern": r"(?i)^(?P<first>a)(?!b)\w\Z"}, "Ac", "ab"),
        ({"patternProperties": {"^n_": {"type": "number"}}}, {"n_a": 1, "b": ""}, {"n_a": ""}),
        ({"type": "string", "format": "email"}, "not an address", 1),
        ({"maximum": 100, "maxLength": 10**30}, Number("100.0"), Number("100.000000000000000000001")),
        ({"multipleOf": Number("0.01")}, Number("19.99"), Number("19.991")),
        ({"uniqueItems": True}, [1, True], [1, Number("1.0")]),
    ],
)
def test_what_a_schema_means(edit, rules, fits, misfits):
    assert edit(rules, fits) == []
    assert edit(rules, misfits) != []


def test_draft_7_has_its_own_keywords_and_keeps_those_beside_a_reference(edit):
    assert edit({"dependencies": {"a": ["b"]}}, {"a": 1}, **DRAFT_7) == ["arguments.x.b: This is required."]
    assert edit({"items": [{"type": "string"}]}, [1], **DRAFT_7) == ["arguments.x[0]: Expected text."]
    beside = {"$ref": "#/definitions/any", "maximum": 5}
    assert edit(beside, 6, definitions={"any": {}}, **DRAFT_7) == ["arguments.x: Must be at most 5."]


def test_names_need_not_be_valid_in_a_url_and_keys_may_look_like_numbers(edit):
    root = {"$id": "My schema", "$defs": {"Page[José] 1": {"properties": {"007": {"maximum": 1}}}}}

    assert edit({"$ref": "#/$defs/Page[José] 1"}, {"007": 2}, **root) == [
        "arguments.x.007: Must be at most 1."
    ]


@pytest.mark.parametrize(
    ("schema", "said"),
    [
        ({"pattern": "("}, "missing )"),
        ({"type": "text"}, 'not one of "array"'),
        ({"$ref": "#nowhere"}, "does not exist"),
        ({"$dynamicRef": "http://127.0.0.1:1/schema"}, "Not valid JSON Schema"),
    ],
)
def test_a_schema_that_cannot_be_applied_is_refused_with_the_cause(agent, schema, said):
    problem = agent.post("reviews", tool="refund", arguments={}, edit_schema=schema).expect(400)

    assert said in problem["detail"]


def test_thousands_of_objects_are_checked_for_repeats(edit):
    rows = [{"n": n} for n in range(20_000)]

    assert edit({"uniqueItems": True}, rows) == []
    assert edit({"uniqueItems": True}, [*rows, {"n": 7}]) == ["arguments.x: Not an allowed value."]


def test_a_schema_that_would_take_years_refuses_the_edit_and_the_next_check_works(edit):
    twice = {f"a{n}": {"allOf": [{"$ref": f"#/$defs/a{n + 1}"}] * 2} for n in range(60)}

    [fault] = edit({"$ref": "#/$defs/a0"}, 1, **{"$defs": twice | {"a60": {"type": "number"}}})

    assert "took too long" in fault
    assert edit({"type": "string"}, 1, allOf=[{"$ref": "#"}] * 3) == ["arguments.x: Expected text."]


def test_a_checker_that_cannot_start_is_an_outage_and_not_a_verdict(agent, monkeypatch):
    monkeypatch.setattr(pool, "_idle", pool.deque())
    monkeypatch.setattr(pool.sys, "executable", "/nonexistent")

    agent.post("reviews", tool="refund", arguments={}, edit_schema={"title": "Never seen"}).expect(503)


@pytest.mark.django_db(transaction=True)
def test_large_calls_edits_questions_and_inputs_are_checked_before_any_transaction(
    rules, define, agent, reviewer, monkeypatch
):
    rules(tools=[{"name": "write", "schema": {"required": ["text"]}}])
    define(gate("a"), input_schema={"required": ["ahead"]})
    run, in_transaction = pool._run, []
    monkeypatch.setattr(
        pool, "_run", lambda job: in_transaction.append(connection.in_atomic_block) or run(job)
    )

    review = agent.propose("write", {"text": "ahead" * 30_000}, edit_schema={"title": "ahead"})
    reviewer.approve(review, arguments={"text": "ahead"}).expect(200)
    asked = {"properties": {"ahead": {"type": "string"}}}
    agent.post("reviews", kind="question", instructions="Well?", response_schema=asked).expect(201)
    agent.start("flow", {"ahead": 1})

    assert in_transaction == [False] * 7
