"""An installation with one of everything, in several states, and names that are awkward in a URL."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.marketplace.building import decide, flow, on_listing, submit, tool
from tests.support.mcp_server import McpStandIn
from tests.support.waiting import until

PICTURE = Path(__file__).parents[2] / "config/demo/profits.png"
FINANCE = "finance"
ORDER = {"status": "delivered", "paid": 249, "customer": "Åsa O'Brien"}
EACH = {"for_each": "{{workflow.input.to}}", "input": {"to": "{{item}}"}, "requires_approval": True}
CREDITS = {
    "name": "credits",
    "owner": "olive",  # She has no role.
    "schedule": {"cron": "0 9 29 2 *", "timezone": "Europe/Stockholm", "input": {"to": []}},
    "definition": {
        "input_schema": {"properties": {"to": {"type": "array"}}},
        "steps": [
            {"id": "pay", "type": "tool", "tool_name": "refund"} | EACH,
            {"id": "bank", "type": "wait", "signal": "confirmed", "depends_on": []},
        ],
    },
}


def start(site, endpoint):
    endpoint.answers |= {"order": ORDER, "payslip": {"salary": "48 300 SEK"}}
    people = {
        "audrey": {"auditor": True},
        "quinn": {"name": "Quinn Þórsdóttir"},
        "olive": {},
        "sue": {},
        "mona": {"roles": ["marketplace-admins"]},
        "finn": {"roles": [FINANCE], "name": "Finn O'Neill"},
    }
    credit = {
        "name": "issue_credit",
        "secret_fields": ["card"],
        "summary": "Credit {{amount}} on {{order_id}}",
    }
    credit["facts"] = {"order": {"http": {"url": f"{endpoint.url}/order"}, "watch": ["status"]}}
    credit["schema"] = {"type": "object", "properties": {"amount": {"type": "number", "maximum": 500}}}
    rules = [
        {"name": "reads", "tools": ["look_up"], "effect": "allow"},
        {"name": "private", "tools": ["payslip"], "effect": "allow", "review_result": True},
        {"name": "never", "tools": ["wipe"], "effect": "deny"},
        {"name": "two", "tools": ["pay"], "effect": "review", "approvers": {"reviewers": 1, FINANCE: 1}},
        {"name": "held", "tools": ["post"], "effect": "review", "undo": "5m", "urgent": True},
    ]
    site.populate(
        roles=[FINANCE],
        users=[{"username": name, "email": f"{name}@example.com"} | about for name, about in people.items()],
        agents=[{"name": "billing-bot", "owner": "olive"}],
        tools=[credit, *({"name": name, "runs": endpoint.runs(name)} for name in ("refund", "payslip"))],
        receivers=[
            {"name": "ledger", "channel": "webhook", "url": f"{endpoint.url}/hook", "events": ["run.*"]}
        ],
        policy={"rules": rules},
        mcp_servers=[{"name": "shop", "url": McpStandIn(endpoint).url, "agents": ["billing-bot"]}],
        slack_channels=[{"name": "#finance-approvals", "roles": [FINANCE]}],
        workflows=[CREDITS],
    ).start()
    reviews = _reviews(site)
    _runs(site)
    _listings(site)
    site["colin"].post("me/away", until=(datetime.now(UTC) + timedelta(days=3)).isoformat(), deputy="finn")
    return reviews


def _reviews(site):
    agent, rita = site["billing-bot"], site["rita"]
    picture = agent.request("POST", "attachments?name=receipt%20(1).png", PICTURE.read_bytes(), "image/png")

    def propose(tool, arguments, **fields):
        return agent.propose(tool, arguments, on_behalf_of="Quinn@example.com", run_id="chat/7 #2", **fields)

    credit = propose(
        "issue_credit",
        {"order_id": "ZX-7781", "amount": 120, "card": "4000-made-up", "note": "Lamp <b>broken</b> & late"},
        reasoning="The customer sent a photo.",
        attachments=[picture.expect(201)["id"]],
        transcript=[
            {"role": "user", "text": "Min lampa är trasig!"},
            {"role": "assistant", "text": "Sorry."},
        ],
    )
    schema = {"type": "object", "properties": {"voucher": {"type": "integer", "maximum": 50}}}
    question = propose(
        "ask", {}, kind="question", instructions="How large a voucher?", response_schema=schema
    )
    propose("look_up", {"q": "a&b=c"})
    propose("wipe", {})
    agent.propose("payslip", {"who": "Åsa"}, on_behalf_of="ada")  # An administrator who may not see it.
    calls = [{"tool": name, "arguments": {"amount": 5}} for name in ("wipe", "pay", "a b/c?")]
    agent.post("observations", calls=calls).expect(201)
    rita.approve(propose("pay", {"to": "Müller & Söhne", "amount": 940})).expect(200)
    rita.approve(propose("post", {"text": "مرحبا 100%"})).expect(200)
    rita.reject(propose("send/mail", {"to": "x@example.com"}), reason="No.", allow_retry=True).expect(200)
    again = propose("send/mail", {"to": "x@example.com"})
    rita.act(again, "pass", to="olive", reason="Yours.").expect(200)
    edited = propose("tag", {"n": 1})
    rita.approve(edited, arguments={"n": 2}, auto_approve="run", internal_note="Odd.").expect(200)
    return {"credit": credit, "question": question}


def _runs(site):
    steps = [
        {"id": "check", "type": "approval", "approvers": ["reviewers"]},
        tool("pay", depends_on=["check"]),
    ]
    site["ada"].post("workflows", name="payout", definition={"steps": steps}).expect(201)
    site["billing-bot"].start("payout", on_behalf_of="quinn")
    run = site["billing-bot"].start("payout", on_behalf_of="quinn")
    review = until(lambda: site["billing-bot"].run(run)["steps"]["check"]["review_id"])
    site["rita"].reject(site["rita"].get({"id": review})).expect(200)
    site["billing-bot"].start("credits", {"to": ["Åsa", "<b>"]}, on_behalf_of="olive")


def _listings(site):
    sue, mona, manifest = site["sue"], site["mona"], flow(tool("pay"), tools=["refund"])
    decide(mona, submit(sue, manifest, description="Refunds for Åsa.")).expect(200)
    on_listing(site["ada"], "install").expect(201)
    decide(mona, submit(sue, manifest, name="Helper 2"), "request_changes", reason="Say more.").expect(200)
    submit(sue, manifest, name="Helper 3")
    decide(mona, submit(sue, slug="rogue")).expect(200)
    on_listing(mona, "quarantine", "rogue", reason="It refunds strangers.").expect(200)
