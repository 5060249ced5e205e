"""The editors of the policy and of workflows, and trying one call."""

import html
import re

import pytest
from django.utils.html import strip_tags

from audit.actors import SYSTEM
from audit.models import Event
from core import documents, exactjson
from insights import suggestions
from reviews.models import PolicyVersion, Review, Spend
from tests.policy.building import allow, ask, deny, refund
from tests.support import commands
from workflows.models import Workflow

PAGE = "/admin/reviews/policyversion/"
POLICY = """\
# Agreed with finance.
rules:
  # Too risky.
  - {name: never, effect: deny, reason: "Ticket #7"}  # See the ticket.
"""
DEFINITION = """\
# Agreed with finance.
steps:
  # Too risky.
  - {id: never, type: approval, instructions: "Ticket #7"}  # See the ticket.
"""


def indented(text, depth):
    return "".join(" " * depth + line for line in text.splitlines(keepends=True))


class Page:
    """An open editor. It sends back its hidden fields, as a browser does."""

    def __init__(self, browser, url, field):
        self.browser, self.url, self.field = browser, url, field
        self.read(browser.get(url))

    def read(self, reply):
        self.html = reply.text
        self.hidden = dict(re.findall(r'name="(based_on|seen)" value="(\w*)"', self.html))
        box = re.search(rf'<textarea name="{self.field}".*?>\n(.*?)</textarea>', self.html, re.DOTALL)
        self.text = html.unescape(box[1]).replace("\r\n", "\n")

    def save(self, text):
        reply = self.browser.post(self.url, {self.field: text.replace("\n", "\r\n"), **self.hidden})
        if reply.status_code == 200:
            self.read(reply)
        return reply.status_code == 302


@pytest.fixture(params=["policy", "workflow"])
def editor(request, apply, administrator, reviewer):
    """Applies a file with comments, and gives a function that opens its editor."""
    is_policy = request.param == "policy"
    text = POLICY if is_policy else DEFINITION
    head, depth = ("policy:\n", 2) if is_policy else ("workflows:\n- name: flow\n  definition:\n", 4)

    def load(text):
        return apply(
            f"\ufeffroles: []\n{head}{indented(text, depth)}# About tools.\ntools: []\n".replace("\n", "\r\n")
        )

    def open_page(query=""):
        if is_policy:
            return Page(administrator.browser, PAGE + query, "document")
        url = f"/admin/workflows/workflow/{Workflow.objects.get().pk}/change/{query}"
        return Page(administrator.browser, url, "definition")

    load(text)
    open_page.text, open_page.load = text, load
    open_page.versions = PolicyVersion.objects if is_policy else Workflow.objects.get().versions
    open_page.listing = PAGE if is_policy else Workflow.objects.get().get_absolute_url()
    return open_page


def test_the_editor_keeps_the_comments_of_a_file_and_those_that_are_typed(editor):
    assert editor().text == editor.text
    assert "Nothing to change" in editor.load(editor.text)
    assert ": comments" in editor.load(editor.text.replace("Too risky", "Risky"))

    assert editor().save("# A note.\n" + editor.text)
    assert editor().text == "# A note.\n" + editor.text
    assert editor.versions.count() == 1

    assert editor().save(changed := editor.text.replace("#7", "#8"))
    assert editor().text == changed
    assert editor("?version=1").text == "# A note.\n" + editor.text


@pytest.mark.parametrize("theirs", [("#7", "#theirs"), ("Too risky", "theirs")])
def test_a_stale_page_keeps_the_text_shows_what_was_missed_and_can_then_be_saved(editor, theirs):
    page, mine = editor(), editor.text.replace("never", "mine")
    assert editor().save(editor.text.replace(*theirs))

    assert not page.save(mine)

    assert page.text == mine
    assert "changed meanwhile" in page.html
    assert re.search('sk-added">[^<]*theirs', page.html)
    assert "theirs" in editor().text
    assert page.save(mine)
    assert editor().text == mine


def test_every_version_is_listed(editor, administrator):
    for number in range(22):
        editor.load(editor.text.replace("#7", f"#{number}x"))

    listed = re.findall(r"\?version=(\d+)", administrator.browser.get(editor.listing).text)

    assert listed == [str(number) for number in range(23, 0, -1)]


def test_comments_outlive_an_anchor_from_another_section_and_an_adopted_suggestion(apply):
    apply(
        "roles: &names [finance]\npolicy:\n  rules:\n    # Why not.\n"
        "    - name: never\n      effect: deny  # For now.\n      tools: *names\n"
    )
    suggestions.adopt(allow(), "never", actor=SYSTEM, based_on=1)

    shown = commands.run("policy", "show")

    assert re.search(r"# Why not.\n *- name: never\n *# For now.\n *effect: deny", shown)
    assert documents.parse(shown) == {"policy": {"rules": [allow(), deny(tools=["finance"])]}}


@pytest.mark.parametrize(
    "body", ["name: flow\n" + DEFINITION, "name: flow\ndefinition:\n" + indented(DEFINITION, 2)]
)
def test_a_workflows_own_file_keeps_its_comments(apply, reviewer, tmp_path, body):
    (tmp_path / "flow.yaml").write_text("# The heading.\n" + body)

    apply({"workflows": [{"file": "flow.yaml"}]})

    version = Workflow.objects.get().current
    assert re.findall("# (.*)", version.text) == [
        "The heading.",
        "Agreed with finance.",
        "Too risky.",
        "See the ticket.",
    ]
    assert documents.parse(version.text) == version.definition


@pytest.mark.parametrize(
    ("line_end", "summary"),
    [("\r\n", ""), ("\r", ""), ("\n", "\u2028\x85" * 9)],
    ids=["CRLF", "CR", "pasted"],
)
def test_comments_are_kept_however_a_file_breaks_its_lines(reviewer, tmp_path, line_end, summary):
    text = f'\ufefftools: [{{name: pay, summary: "Pay{summary}"}}]\npolicy:\n{indented(POLICY, 2)}'
    (file := tmp_path / "secondkey.yaml").write_bytes(text.replace("\n", line_end).encode())

    commands.run("apply", file)

    assert PolicyVersion.objects.get().text == POLICY


def try_call(person, policy, **call):
    form = {"document": exactjson.dumps(policy), "try": ""} | {
        f"call-{key}": text for key, text in call.items()
    }
    page = person.browser.post(PAGE, form).text
    return " ".join(html.unescape(strip_tags(page[page.index('id="try"') :])).split())


def test_trying_a_call_says_why_each_rule_did_or_did_not_match_and_changes_nothing(
    rules, agent, administrator
):
    spent = allow("spent", budget={"count": 1, "per": "1d"})
    rules(spent)
    refund(agent, 1)
    draft = [
        deny("mail", tools=["send_*"]),
        deny("bots", agents=["other"]),
        allow("old", expires="2020-01-01"),
        allow("small", when="args.amount > 0 && args.amount < 100"),
        allow("typo", when="args.amout < 100"),
        spent,
        ask("large", when="args.amount > 100", approvers={"finance": 2}),
        deny("late"),
    ]
    before = [model.objects.count() for model in (Event, Review, Spend, PolicyVersion)]

    said = try_call(administrator, {"rules": draft}, tool="refund", arguments="{amount: 120.50}")

    for expected in [
        "Sent to 2 of finance, by the rule large.",
        "mail deny no match It is only for the tools send_*.",
        "It is only for the agents other.",
        "It expired on 2020-01-01.",
        "This is false: args.amount < 100 args.amount is 120.50",
        'typo allow error There is no field "amout". So the rule is passed over. args.amout is missing',
        "spent allow no match Its budget has no room for this.",
        "large review matched",
        "late deny not reached It would match, but comes too late.",
    ]:
        assert expected in said
    assert [model.objects.count() for model in (Event, Review, Spend, PolicyVersion)] == before


def test_trying_a_call_heeds_its_tool_and_keeps_what_was_mistyped(rules, administrator):
    rules(tools=[{"name": "refund", "schema": {"required": ["amount"]}, "requires_approval": True}])
    policy = {"rules": [allow()]}

    assert "does not fit the tool's schema" in try_call(administrator, policy, tool="refund")
    assert "always needs a person" in try_call(administrator, policy, tool="refund", arguments="amount: 1")
    assert "[1, 2] Give named fields" in try_call(administrator, policy, tool="refund", arguments="[1, 2]")


def test_trying_a_call_takes_facts_as_typed_and_fetches_none(rules, administrator, endpoint):
    rules(tools=[{"name": "refund", "facts": {"order": {"http": {"url": f"{endpoint.url}/order"}}}}])
    policy = {"rules": [allow(when="args.amount <= facts.order.paid"), allow("any")]}

    given = try_call(
        administrator, policy, tool="refund", arguments="amount: 5", facts="order: {paid: 84.20}"
    )
    lacking = try_call(administrator, policy, tool="refund", arguments="amount: 5")

    assert "Allowed by the rule small." in given
    assert "facts.order.paid is 84.20" in given
    assert "Sent to 1 of reviewers" in lacking
    assert "Give these under Facts: order." in lacking
    assert not endpoint.received
