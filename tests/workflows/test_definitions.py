import jsonschema
import pytest
from django.core.management import CommandError

from core import documents
from tests.support import cast
from tests.support.api import Caller
from tests.support.site import ROOT
from tests.workflows.building import agent_step, branch, call, gate, sub


def sql(**input):
    return {"id": "a", "type": "tool", "tool_name": "sql", "input": input}


@pytest.mark.parametrize(
    ("steps", "path", "said"),
    [
        ([], "steps", "at least 1"),
        ([{"id": "a", "type": "aproval"}], "steps[0].type", 'Did you mean "approval"'),
        ([{"id": "a"}], "steps[0].type", "required"),
        ([call("a b")], "steps[0].id", "Letters, digits"),
        ([call("workflow")], "steps[0].id", "the run itself"),
        ([call("a"), call("a")], "steps[1].id", "earlier step has this id"),
        ([call("a", output="b"), call("b")], "steps[0].output", "taken"),
        ([gate("a", aprover_role="finance")], "steps[0].aprover_role", 'Did you mean "approver_role"'),
        ([gate("a", approver_role="finanse")], "steps[0].approver_role", 'Did you mean "finance"'),
        ([gate("a", timeout_seconds="1h")], "steps[0].timeout_seconds", "Expected a number"),
        ([gate("a", on_timeout="escalate")], "steps[0].escalate_to", "go together"),
        ([gate("a", on_timeout={"step": "x"})], "steps[0].on_timeout", 'no step "x"'),
        ([gate("a", approval_options=["approve", "later"])], "steps[0].approval_options[1]", "outcome"),
        ([gate("a", approval_options=["reject"])], "steps[0].approval_options", "No option approves"),
        ([gate("a", revise={"step": "b"}), call("b")], "steps[0].revise.step", "does not come before"),
        ([call("a", approver_role="finance")], "steps[0].approver_role", "nothing gates it"),
        ([agent_step("a", agent_id="wroker")], "steps[0].agent_id", 'Did you mean "worker"'),
        ([sub("a", "nope")], "steps[0].workflow", 'no workflow "nope"'),
        ([sub("a", "flow")], "steps", "would run itself"),
        ([call("a", depends_on=["b"]), call("b")], "steps[0]", "cycle"),
        ([call("a", body="{{b.x}}"), call("b")], "steps[0].body", "does not come before"),
        ([call("a"), call("b", depends_on=[], body=["{{a}}"])], "steps[1].body[0]", "depends_on"),
        ([call("a", body="{{workflow.inputs}}")], "steps[0].body", 'Did you mean "input"'),
        ([call("a", body="{{ a | upper }}")], "steps[0].body", "not a placeholder"),
        ([call("a", body='{"n": "{{workflow.id}}"}')], "steps[0].body", "as an object"),
        ([branch("a", "{{x.y}} > 1", if_true="b"), call("b")], "steps[0].condition", 'called "x"'),
        ([branch("a", "1 >", if_true="b"), call("b")], "steps[0].condition", "ends where"),
        ([call("a", on_error="h"), call("h"), call("c")], "steps[2].depends_on", "after the handler"),
        ([sql(query="SELECT {{workflow.id}}")], "steps[0].input.query", "params"),
        ([sql(query="SELECT 1")], "steps[0].input.database", 'no database "default"'),
        ([call(f"s{n}") for n in range(501)], "steps", "SECONDKEY_MAX_STEPS"),
    ],
)
def test_a_fault_is_named_with_its_place(define, steps, path, said):
    [fault] = define(*steps, status=400)["errors"]

    assert fault["path"] == f"definition.{path}"
    assert said in fault["message"] + fault.get("hint", "")


def test_every_fault_is_listed_with_its_step_and_a_hint(define, administrator):
    problem = define(
        agent_step("a", agent_id="nobody", retries=3),
        {"id": "b", "type": "sleep"},
        branch("c", "{{zzz}} > 1", if_true="nowhere"),
        status=400,
    )

    assert sorted(fault["step"] for fault in problem["errors"]) == ["a", "a", "b", "c", "c"]
    assert all(fault["hint"] for fault in problem["errors"])
    assert administrator.read("workflows")["results"] == []


@pytest.mark.parametrize("junk", [None, 5, "x", [], [5], {}, {"step": 5}, True])
def test_junk_in_any_key_is_never_a_server_error(administrator, junk):
    keys = (
        "id type output depends_on on_timeout on_reject approvers escalate_to approval_options revise input"
    )
    keys += " condition url tool_name workflow retry data body"
    for kind in ["agent", "tool", "http", "conditional", "approval", "workflow"]:
        for step in [dict.fromkeys(keys.split()[2:], junk), {"id": junk}, {"type": junk}]:
            steps = [{"id": "a", "type": kind, "bad": 1} | step, junk]
            definition = {"steps": steps, "input_schema": junk, "output": junk}
            assert administrator.post("workflows", name="w", definition=definition).status_code == 400


def test_a_step_that_can_never_run_gets_a_warning(define):
    steps = [
        branch("c", "true", if_true="a", if_false="b"),
        call("a"),
        call("b"),
        call("end", depends_on=["a", "b"]),
    ]

    [warning] = define(*steps)["warnings"]

    assert '"end" can never run' in warning
    assert define(*steps[:3], steps[3] | {"join": "any"})["warnings"] == []


def test_workflows_cannot_call_each_other_in_a_circle(define):
    define(call("a"), name="one")
    define(sub("s", "one"), name="two")

    assert "one → two → one" in define(sub("s", "two"), name="one", status=400)["detail"]


def test_a_definition_can_be_sent_as_yaml(administrator):
    body = "name: flow\r\ndefinition:\r\n  steps:\r\n    - {id: no, type: approval}\r\n".encode("utf-16")

    saved = administrator.request("POST", "workflows", body, "application/yaml").expect(201)

    assert saved["definition"]["steps"][0]["id"] == "no"


def test_the_published_schema_accepts_the_examples_and_refuses_a_typo(db):
    validator = jsonschema.Draft202012Validator(Caller(None).read("/api/schema/workflow"))
    examples = [documents.read(file) for file in ROOT.glob("config/demo/workflows/*.yaml")]

    assert [validator.is_valid(example) for example in examples] == [True] * 5
    assert validator.is_valid({"steps": [gate("a")]})
    assert not validator.is_valid({"steps": [gate("a", aprovers={})]})


def test_input_is_checked_against_the_input_schema(define, agent):
    rules = {"n": {"type": "integer", "minimum": 1}, "s": {"pattern": "^(a|aa)+$"}}
    define(gate("a"), input_schema={"required": ["n"], "properties": rules})

    def refusal(**input):
        return agent.post("workflows/flow/runs", input=input).expect(400)["detail"]

    assert refusal() == "input.n: This is required."
    assert refusal(n="1") == "input.n: Expected a whole number."
    assert "took too long" in refusal(n=1, s="a" * 80 + "b")
    assert agent.read("runs")["results"] == []


def test_a_schema_never_refers_to_another_host(define, endpoint):
    assert "only to itself" in define(gate("a"), input_schema={"$ref": "ENDPOINT/s"}, status=400)["detail"]
    assert endpoint.received == []


def test_apply_loads_files_in_any_order_and_makes_a_version_only_on_change(apply, tmp_path):
    (tmp_path / "outer.yaml").write_text("steps: [{id: s, type: workflow, workflow: inner}]")
    inner = {"name": "inner", "definition": {"steps": [gate("ok")]}}
    file = {"workflows": [{"file": "outer.yaml"}, inner]}

    assert "created workflow outer\ncreated workflow inner" in apply(file)
    assert "Nothing to change" in apply(file)
    inner["definition"]["steps"].append(gate("again"))
    assert "changed workflow inner: definition (version 2)" in apply(file)
    assert 'Step "again" of inner needs 1 of "reviewers"' in apply(file)

    (tmp_path / "outer.yaml").write_text("steps: [{id: s, type: agent, agent_id: ghost}]")
    with pytest.raises(
        CommandError, match=r'outer.yaml.steps\[0\].agent_id \(step "s"\): There is no callable'
    ):
        apply(file)


def test_by_default_agents_and_role_holders_may_start_but_not_save(define, agent, reviewer, administrator):
    define(gate("a"))

    for caller, status in [
        (agent, 201),
        (reviewer, 201),
        (administrator, 201),
        (cast.person("submitter"), 403),
    ]:
        assert caller.post("workflows/flow/runs").status_code == status
    for caller in (agent, reviewer):
        define(gate("b"), by=caller, status=403)
    assert agent.post("workflows/nope/runs").status_code == 404


def test_a_workflow_can_narrow_who_starts_it_and_name_editors(
    define, apply, agent, reviewer, colleague, endpoint
):
    fin, other = cast.person("fin", "finance"), cast.agent("other")
    entry = {"name": "flow", "definition": {"steps": [gate("a")]}, "editors": {"users": ["colin"]}}
    secret = {"name": "secret", "definition": entry["definition"], "starters": {}}
    apply({"workflows": [entry | {"starters": {"roles": ["finance"], "agents": ["support-bot"]}}, secret]})

    for caller, status in [(agent, 201), (fin, 201), (colleague, 201), (other, 403), (reviewer, 403)]:
        assert caller.post("workflows/flow/runs").status_code == status
    define(gate("b"), by=fin, status=403)
    define(gate("b"), by=colleague, name="new", status=403)
    assert 'no workflow "secret"' in define(sub("s", "secret"), by=colleague, status=400)["detail"]
    assert define(gate("b"), by=colleague)["version"] == 2
    assert "definition" in colleague.read("workflows/flow")
    assert "definition" not in fin.read("workflows/flow")


def test_a_run_is_seen_and_cancelled_only_by_those_it_concerns(define, agent, reviewer, administrator):
    define(gate("a"))
    run = agent.start("flow")

    for stranger in (cast.agent("other"), reviewer):
        assert stranger.read("runs")["results"] == []
        assert stranger.request("GET", f"runs/{run['id']}").status_code == 404
        assert stranger.request("GET", f"runs/{run['id']}/events").status_code == 404
        assert stranger.on_run(run, "cancel").status_code == stranger.on_run(run, "resume").status_code == 404
    assert [each["id"] for each in administrator.read("runs?state=waiting&workflow=flow")["results"]] == [
        run["id"]
    ]


def test_the_same_key_starts_one_run(define, agent):
    define(gate("a"))
    run = agent.start("flow", {"n": 1}, idempotency_key="k")

    assert (
        agent.post("workflows/flow/runs", input={"n": 1}, idempotency_key="k").expect(200)["id"] == run["id"]
    )
    assert agent.post("workflows/flow/runs", input={"n": 2}, idempotency_key="k").status_code == 409
    assert cast.agent("other").start("flow", {"n": 1}, idempotency_key="k")["id"] != run["id"]


@pytest.mark.parametrize("pointer", ["#/required", "#/$defs/nope", "#/required/x"])
def test_a_reference_to_no_schema_is_refused_on_saving(define, pointer):
    schema = {"$ref": pointer, "required": ["a"]}

    assert "no schema at" in define(gate("a"), input_schema=schema, status=400)["detail"]
