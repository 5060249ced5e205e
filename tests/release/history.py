"""What people and agents do with a release, through its API. Each thing that they leave has a name."""

from unicodedata import normalize

from core import exactjson
from tests.marketplace.building import decide, flow, on_listing, submit
from tests.release import calls
from tests.release.configuration import note
from tests.support.waiting import until
from tests.workflows.building import gate

EXACT = exactjson.loads('{"z": 12345678901234567890, "amount": 0.10, "text": "\\u2028 é"}')
CUSTOMERS = ["Ann", "José", normalize("NFD", "Zoë"), " padded ", 42]
CLAIM_ID = "held by the agent"


class History:
    def __init__(self, site, endpoint):
        self.site, self.endpoint = site, endpoint
        self.bot, self.rita, self.ada = site["support-bot"], site["rita"], site["ada"]
        self.reviews, self.runs, self.calls, self.submissions = {}, {}, {}, {}

    def propose(self, name, tool="refund", arguments=None, **fields):
        self.reviews[name] = self.bot.propose(tool, arguments or {"case": name}, **fields)
        return self.reviews[name]

    def approved(self, name, tool="refund", *, by="rita", **fields):
        return self.site[by].approve(self.propose(name, tool, **fields)).expect(200)

    def claimed(self, name):
        return self.bot.claim(self.approved(name), CLAIM_ID).expect(200)

    def question(self, name, **fields):
        schema = {"type": "object", "properties": {"colour": {"type": "string"}}}
        asked = {"kind": "question", "instructions": name, "response_schema": schema} | fields
        self.reviews[name] = self.bot.post("reviews", asked).expect(201)
        return self.reviews[name]

    def start(self, name, workflow, input=None, **fields):
        self.runs[name] = self.bot.start(workflow, input or {"amount": 120}, **fields)
        return self.runs[name]

    def settled(self, run):
        return self.ada.run(run, "?wait=60")

    def gate_of(self, run):
        return self.ada.get({"id": self.settled(run)["steps"]["gate"]["review_id"]})

    def ask(self, cases, agent="support-bot"):
        for case in cases:
            for way in calls.WAYS:
                self.calls[way, case.name] = calls.ask(self.site[agent], self.rita, way, case)

    def state(self, way, case):
        return calls.state(self.ada, way, self.calls[way, case.name])

    def submit(self, slug, manifest=None, decision=None):
        submission = self.submissions[slug] = submit(self.site["sue"], manifest, slug=slug)
        if decision:
            decide(self.site["mona"], submission, decision, reason="As discussed.").expect(200)
        return submission

    def write_long_ago(self):
        """By the time of the rest, these have expired, escalated, gone void or been purged."""
        self.bot.report(self.claimed("purged"), CLAIM_ID, result=EXACT).expect(200)
        self.rita.reject(self.propose("purged key", idempotency_key="purged")).expect(200)
        self.rita.approve(self.gate_of(run := self.start("purged", "sign-off"))).expect(200)
        self.settled(run)

        self.approved("never claimed")
        self.claimed("never reported")
        self.propose("expired")
        self.propose("escalated", "escalating")
        self.propose("escalated and approved", "escalating")
        self.question("expired question")
        self.grant("expired")
        self.submit("expired")
        self.start("escalated", "escalating")
        self.start("expired", "sign-off")
        self.start("expired at a call", "gated")

        self.runs["void"] = self.site["forgotten-bot"].start("gated")
        self.ada.post("stops", agent="forgotten-bot").expect(201)
        self.rita.approve(self.gate_of(self.runs["void"])).expect(200)

    def wait_for_old_deadlines(self):
        """The sweep applies them oldest first, and a submission's is the latest."""
        until(lambda: self.site["mona"].pending() == [] and len(self.site["dora"].pending()) == 3)

    def write_reviews(self):
        bot, rita, fay = self.bot, self.rita, self.site["fay"]
        background = {"instructions": "Check.", "reasoning": "Asked.", "context": EXACT, "checkpoint": EXACT}
        labels = {"on_behalf_of": "pat", "run_id": "r", "node_id": "n", "idempotency_key": "once"}
        talked = self.propose(
            "pending", arguments=EXACT, edit_schema={"type": "object"}, **background, **labels
        )
        rita.act(talked, "messages", text="Why?").expect(200, 201)
        bot.act(talked, "messages", text="Because.").expect(200, 201)
        self.propose("secret", "charge", {"invoice": 1, "amount": 5, "card": "4242424242424242"})
        self.propose("sampled", "sampled")
        self.approved("half a quorum", "quorum", by="fay")
        edited = fay.approve(self.propose("edited", "quorum")).expect(200)
        self.site["finn"].approve(edited, arguments=EXACT).expect(200)
        rita.act(self.propose("passed on"), "pass", to="pat").expect(200)
        rita.act(self.approved("undone", "undoable"), "undo").expect(200)
        self.site["abe"].post("me/away", until="2999-01-01T00:00:00Z", deputy="dora").expect(200)
        self.propose("with a deputy", "travel")

        self.approved("approved")
        self.approved("approved registered tool", "charge", arguments={"invoice": 2, "card": "4000"})
        self.approved("approved by a deputy", "travel", by="dora")
        self.site["finn"].approve(self.approved("approved by a quorum", "quorum", by="fay")).expect(200)
        self.site["dora"].approve(self.reviews["escalated and approved"]).expect(200)
        rita.approve(self.propose("approved with an edit"), arguments=EXACT, internal_note="Hm.").expect(200)
        large = self.propose("edited to fit a budget", "trimmed", {"amount": 500})
        fay.approve(large, arguments={"amount": 60}).expect(200)
        self.approved("named like a built-in tool", "sql", arguments={"database": {"host": "db"}})
        self.propose("approved by a rule", "allowed-read")
        self.propose("approved by silence", "silence-approves")

        self.claimed("claimed")
        for status in ("succeeded", "failed", "unknown"):
            bot.report(self.claimed(status), CLAIM_ID, status, result=EXACT).expect(200)
        settled = bot.report(self.claimed("settled"), CLAIM_ID, "unknown").expect(200)
        rita.act(settled, "settle", status="failed", reason="I looked.").expect(200)
        rita.reject(self.propose("rejected"), reason="No.").expect(200)
        self.propose("denied", "forbidden")
        bot.act(self.propose("cancelled"), "cancel").expect(200)
        bot.act(self.approved("cancelled once approved"), "cancel").expect(200)

        self.question("question")
        rita.approve(self.question("answered"), answer={"colour": "red"}).expect(200)
        rita.reject(self.question("declined")).expect(200)
        bot.act(self.question("withdrawn question"), "cancel").expect(200)

    def grant(self, run_id, **fields):
        return self.rita.post("grants", agent="support-bot", tool="ship", run_id=run_id, **fields).expect(201)

    def write_grants_and_budgets(self):
        self.grant("unused")
        self.grant("used")
        self.propose("approved by a grant", "ship", run_id="used")
        self.rita.approve(self.propose("gave a grant", "ship", run_id="given"), auto_approve="run").expect(
            200
        )
        self.rita.post(f"grants/{self.grant('revoked')['id']}/revoke").expect(200)

        for customer in CUSTOMERS:
            self.propose(f"credit for {customer}", "credit", {"customer": customer, "amount": 60})
        self.propose("all of a budget", "credit", {"customer": "Max", "amount": 100})
        self.propose("one of two texts", "text")

    def write_runs(self):
        rita = self.rita
        self.start("waiting", "sign-off", EXACT, idempotency_key="once", on_behalf_of="pat")
        self.start("waiting at a call", "gated")
        self.start("waiting in a branch", "branching")
        self.start("waiting in a sub-run", "parent")
        self.start("failed", "fragile")
        rita.decide(self.gate_of(self.start("revised", "revising")), "request_changes", reason="Shorter.")
        rita.approve(self.gate_of(self.start("completed", "sign-off")), arguments=EXACT).expect(200)
        for workflow in ("sign-off", "gated"):
            rita.reject(self.gate_of(self.start(f"rejected {workflow}", workflow))).expect(200)
            self.bot.on_run(self.start(f"cancelled {workflow}", workflow), "cancel").expect(200)
        # The runs above must keep the first version.
        self.ada.post("workflows", name="sign-off", definition={"steps": [gate("gate")]}).expect(201)
        self.ask(calls.ENDED)

    def write_listings(self):
        sue, mona, ada = self.site["sue"], self.site["mona"], self.ada
        self.submit("replaced")
        self.submit("replaced")
        self.submit("pending")
        self.submit("rejected", decision="reject")
        self.submit("needs-changes", decision="request_changes")
        sue.post(f"marketplace/submissions/{self.submit('withdrawn')['id']}/withdraw").expect(200)

        manifest = flow(gate("gate"), note("after"), tools=["note"])
        for slug in ("active", "outdated", "revoked", "quarantined", "removed"):
            self.submit(slug, manifest, "approve")
            on_listing(ada, "install", slug).expect(201)
            self.start(f"installed and {slug}", slug)
        self.submit("outside", {"tools": ["refund"]}, "approve")
        on_listing(ada, "install", "outside").expect(201)
        self.submit("outdated", manifest | {"tools": ["note", "refund"]}, "approve")
        on_listing(mona, "revoke", "revoked", version=1, reason="Unsafe.").expect(200)
        on_listing(mona, "quarantine", "quarantined", reason="Reported.").expect(200)
        ada.post("marketplace/installations/removed/uninstall").expect(200)
        on_listing(sue, "maintainers", "active", username="pat").expect(200)
        assert on_listing(self.rita, "rate", "active", stars=4).status_code == 204
        assert on_listing(self.rita, "report", "active", reason="Odd.").status_code == 204

    def wait_until_quiet(self):
        for run in self.runs.values():
            self.settled(run)
        until(lambda: all(self.state(way, case) == case.ends for way in calls.WAYS for case in calls.ENDED))
        until(lambda: self.bot.get(self.reviews["approved by silence"])["state"] == "approved")

    def write_calls(self):
        """For the next worker, which takes the oldest first and ends with a stalled call on every thread."""
        self.ask([calls.PARKED], "stopped-bot")
        self.ada.post("stops", agent="stopped-bot", reason="An incident.").expect(201)
        self.propose("holds its run", "holding", run_id="held")
        self.approved("held", "held", run_id="held")
        self.ask([*calls.RETRYING, *calls.IN_FLIGHT])
        self.rita.reject(self.propose("failing callback", callback_url=f"{self.endpoint.url}/callback"))

    def write_with_no_worker(self):
        self.ask([calls.QUEUED])
        self.approved("in an undo window", "undoable")
        self.propose("unsent mail", "letter")
        self.bot.act(self.propose("unsent webhook"), "cancel").expect(200)

    def write_deadlines(self):
        """These pass while no server is up."""
        self.approved("undo window ends", "briefly-undoable")
        self.propose("silence approves", "silence-approves")
        self.propose("expires", timeout_seconds=1)
        self.start("expires", "hasty")
