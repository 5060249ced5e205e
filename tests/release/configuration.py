"""The configuration file of the installation that a release fills."""

from tests.release import calls
from tests.workflows.building import branch, gate, sub

PEOPLE = {
    "fay": ["finance"],
    "finn": ["finance"],
    "dora": ["directors"],
    "abe": ["travellers"],
    "mona": ["marketplace-admins"],
    "sue": [],
    "pat": [],
}
ESCALATE = {"on_timeout": "escalate", "escalate_to": {"directors": 1}}


def rule(name, effect="review", **keys):
    return {"name": name, "tools": [name], "effect": effect} | keys


RULES = [
    rule("allowed-*", "allow"),
    rule("forbidden", "deny", reason="Never."),
    rule("sampled", "allow", sample=1),
    rule("credit", "allow", budget={"sum": "args.amount", "limit": 100, "per": "1d", "by": "args.customer"}),
    rule("text", "allow", budget={"count": 2, "per": "1d"}),
    rule(
        "trimmed", "allow", when="args.amount < 100", budget={"sum": "args.amount", "limit": 99, "per": "1d"}
    ),
    rule("too-large", tools=["trimmed"], when="args.amount >= 100", approvers={"finance": 1}),
    rule("quorum", approvers={"finance": 2}),
    rule("escalating", timeout="20d", **ESCALATE),
    rule("undoable", undo="5m"),
    rule("briefly-undoable", undo="1s"),
    rule("silence-approves", timeout="1s", on_timeout="approve"),
    rule("holding", hold_run=True),
    rule("travel", approvers={"travellers": 1}),
    rule("letter", approvers={"mailroom": 1}),
]


def note(id, **keys):
    given = {"step": id, "run": "{{workflow.id}}"}
    return {"id": id, "type": "tool", "tool_name": "note", "input": given} | keys


WORKFLOWS = {
    "sign-off": [
        gate("gate", data="{{workflow.input}}"),
        note("after", input={"step": "after", "run": "{{workflow.id}}", "data": "{{gate.data}}"}),
    ],
    "hasty": [gate("gate", timeout_seconds=1)],
    "gated": [note("gate", requires_approval=True)],
    "escalating": [gate("gate", timeout_seconds=20 * 86400, **ESCALATE), note("after")],
    "branching": [
        branch("large", "{{workflow.input.amount}} > 100", if_true="gate", if_false="small"),
        gate("gate"),
        note("small"),
        note("beside", depends_on=[]),
        note("after", depends_on=["gate", "beside"]),
    ],
    "revising": [
        note("draft"),
        gate(
            "gate",
            approval_options=["approve", "reject", "request_changes"],
            revise={"step": "draft", "max_rounds": 2},
        ),
        note("after"),
    ],
    "parent": [note("before"), sub("child", "sign-off", input="{{workflow.input}}"), note("after")],
    "fragile": [note("before"), note("breaks", tool_name="fragile"), note("after")],
}


def sections(endpoint, offline_url):
    plain = [{"name": name, "definition": {"steps": steps}} for name, steps in WORKFLOWS.items()]
    return {
        "roles": ["finance", "directors", "travellers", "mailroom"],
        "users": [
            *({"username": name, "roles": roles} for name, roles in PEOPLE.items()),
            {"username": "mel", "email": "mel@example.com", "roles": ["mailroom"]},
        ],
        "agents": [{"name": name, "owner": "ada"} for name in ("stopped-bot", "forgotten-bot")],
        "tools": [
            *calls.tools(endpoint.url, offline_url),
            *({"name": name, "runs": endpoint.runs(name)} for name in ("note", "fragile", "held")),
            {
                "name": "charge",
                "summary": "Charge {{amount}}",
                "schema": {"type": "object", "properties": {"amount": {"type": "number", "minimum": 0}}},
                "identity": ["invoice"],
                "secret_fields": ["card"],
                "requires_approval": True,
            },
        ],
        "policy": {"rules": RULES},
        "receivers": [
            {
                "name": "ledger",
                "channel": "webhook",
                "url": f"{endpoint.url}/ledger",
                "events": ["*.cancelled"],
            }
        ],
        "workflows": [workflow | {"owner": "ada"} for workflow in [*calls.workflows(), *plain]],
    }
