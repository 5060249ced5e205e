"""Files and bodies as people save, paste and type them."""

import json

import pytest
from django.core.management import CommandError

from core import documents, exactjson
from core.errors import Invalid
from tests.marketplace.building import draft, flow, submit, tool
from tests.workflows.building import gate

YAML = "name: Zoë\nnote: |\n  One.\n  Two.\nlist: [no, 007, TRUE]\n"
TOOL = {"name": "refund", "schema": {"properties": {"order_id": {}, "card_number": {}}}}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_file_reads_the_same_in_any_unicode_encoding_and_with_any_line_ends(tmp_path, encoding):
    clean = {"name": "Zoë", "note": "One.\nTwo.\n", "list": ["no", "007", True]}

    for name, text in [("a.yaml", YAML), ("a.JSON", json.dumps(clean, indent=2, ensure_ascii=False))]:
        for line_end in ("\n", "\r\n", "\r"):
            (tmp_path / name).write_bytes(text.replace("\n", line_end).encode(encoding))
            assert documents.read(tmp_path / name) == clean


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (exactjson.parse, '```json\n{"a": 1}\n```', "```"),
        (exactjson.parse, '{"a": 1 // one\n}', "// comment"),
        (exactjson.parse, '{"a": [1,\r\n]}', "comma"),
        (exactjson.parse, "{“a”: 1}", "straight double quotes"),
        (exactjson.parse, '{"a":\xa01}', "no-break space"),
        (documents.parse, "```yaml\na: 1\n```", "```"),
        (documents.parse, '// Settings\n{\n  "a": 1\n}', "// comment"),
        (documents.parse, "a:\xa01\nb: 2", "no-break space"),
    ],
)
def test_a_slip_from_pasting_is_named(read, text, cause):
    with pytest.raises(Invalid, match=cause):
        read(text)


def test_a_workflow_file_in_a_windows_code_page_is_named_with_its_line(apply, tmp_path):
    (tmp_path / "flow.yaml").write_bytes("steps: []\r\ndescription: Café\r\n".encode("cp1252"))

    with pytest.raises(CommandError, match=r"flow\.yaml: Line 2 is not valid UTF-8"):
        apply({"workflows": [{"file": "flow.yaml"}]})


@pytest.mark.parametrize(("field", "typed"), [("secret_fields", "Card_Number"), ("identity", "order_id ")])
def test_a_tools_field_that_nearly_fits_its_schema_is_refused(apply, field, typed):
    with pytest.raises(CommandError, match=f'{field}: The schema has no "{typed}". Did you mean'):
        apply({"tools": [TOOL | {field: [typed]}]})


def test_apply_warns_of_a_rule_that_misses_by_letter_case(rules, agent):
    rule = {"name": "never", "effect": "deny", "tools": ["Refund", "unregistered"], "agents": ["Support-Bot"]}

    said = rules(rule, tools=[TOOL])

    assert [line for line in said.splitlines() if "Warning" in line] == [
        'Warning: The rule "never" names "Refund", which does not match "refund".',
        'Warning: The rule "never" names "Support-Bot", which does not match "support-bot".',
    ]


def test_a_definition_in_other_letter_case_or_with_yamls_no_is_refused_with_the_fix(define):
    steps = [gate("a", type="Approval"), gate("b", editable="no")]

    said = define(*steps, status=400)["detail"]

    assert 'Did you mean "approval"?' in said
    assert 'editable (step "b"): Expected true or false' in said


def test_a_submitted_gate_that_says_yes_is_a_finding_and_not_a_gate(submitter):
    findings = submit(submitter, flow(tool("a", requires_approval="yes"), tools=["refund"]))["findings"]

    assert any("Expected true or false" in each["message"] for each in findings if each["severity"] == "high")


def test_a_submission_saved_on_windows_reads_the_same(submitter):
    body = "slug: Helper\r\nname: Helper\r\nmanifest:\r\n  tools: [refund]\r\n".encode("utf-16")

    saved = submitter.post("marketplace/submissions", body).expect(201)

    assert {key: saved[key] for key in draft()} == draft()
