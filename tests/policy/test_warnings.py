"""A policy that is valid, and probably wrong."""

import pytest

from core import exactjson
from reviews.models import PolicyVersion
from tests.policy.building import allow, ask, deny, refund
from tests.support import cast, commands

PAGE = "/admin/reviews/policyversion/"
REFUND = {
    "name": "refund",
    "schema": {
        "type": "object",
        "properties": {
            "amount": {"type": "number"},
            "order_id": {"type": "string"},
            "items": {"type": "array", "items": {"$ref": "#/$defs/item"}},
            "tags": {"type": "object", "additionalProperties": {"type": "string"}},
            "extra": {},
        },
        "$defs": {"item": {"anyOf": [{"type": "null"}, {"properties": {"price": {}}}]}},
    },
}


def warnings(said):
    return [line.removeprefix("Warning: ") for line in said.splitlines() if line.startswith("Warning")]


@pytest.mark.parametrize(
    ("when", "read", "meant"),
    [
        ("args.amout <= 500", "args.amout", "amount"),
        ("args['Amount'] <= 500", "args.Amount", "amount"),
        ("has(args.amout) && args.amout > 1", "args.amout", "amount"),
        ("args.items[0].prize > 1", "args.items[0].prize", "price"),
        ("args.items.all(item, item.prize > 1)", "args.items[].prize", "price"),
        ("args.orderid.startsWith('A')", "args.orderid", "order_id"),
    ],
)
def test_a_field_that_the_schema_lacks_is_named_and_the_policy_still_applies(rules, when, read, meant):
    [warning] = warnings(rules(ask(tools=["refund"], when=when), tools=[REFUND]))

    assert warning.startswith(f'The rule "large" reads {read}, but the schema of "refund" has no')
    assert warning.endswith(f'Did you mean "{meant}"?')
    assert PolicyVersion.objects.exists()


@pytest.mark.parametrize(
    "when",
    [
        "args.amount > 1 && args.items.exists(i, i.price > 1) && args.items.size() > 1",
        "args.order_id == 'args.nothing' // args.nor_this",
        "args.tags.anything == 'a' && args.extra.any.depth == 1",
        "has(args.force) && args.force",
        "context.args.other == 1",
    ],
)
def test_a_sound_condition_gets_no_warning(rules, when):
    assert not warnings(rules(ask(tools=["refund"], when=when), tools=[REFUND]))


def test_without_a_schema_recent_calls_say_which_fields_there_are(rules, agent):
    rule = allow(tools=["ref*"], when="args.amount < 5", budget={"count": 1, "per": "1d", "by": "args.order"})
    assert not warnings(rules(rule))

    refund(agent, 10)

    assert warnings(rules(rule)) == [
        'The rule "small" reads args.order, but recent calls to "refund" have no "order". '
        'Did you mean "order_id"?'
    ]


def test_a_rule_for_two_tools_is_warned_of_the_one_that_lacks_the_field(rules):
    tools = [REFUND, {"name": "mail", "schema": {"properties": {"to": {}}}}]

    [warning] = warnings(rules(deny(tools=["refund", "mail"], when="args.amount > 5"), tools=tools))

    assert 'the schema of "mail" has no "amount"' in warning
    assert not warnings(rules(deny(tools=["refund", "mail"], when="tool == 'refund' && args.amount > 5")))
    assert not warnings(rules(deny(when="args.amount > 5")))


def test_a_tool_name_or_pattern_that_misses_is_named(rules, agent):
    rule = deny(tools=["refnud", "refnd*", "ref*", "http", "wipe_*"])
    near = [
        f'The rule "never" names "{name}", which does not match "refund".' for name in ("refnud", "refnd*")
    ]
    assert warnings(rules(rule, tools=[REFUND])) == near

    refund(agent, 10)

    unknown = 'The rule "never" names "wipe_*", which matches no registered tool and no recent call.'
    assert warnings(rules(rule)) == [*near, unknown]


def test_the_admin_warns_of_a_draft_and_of_what_it_saved(rules, administrator):
    rules(tools=[REFUND])
    draft = {"rules": [ask(tools=["refund"], when="args.amout > 500", approvers={"finance": 2})]}
    form = {"document": exactjson.dumps(draft), "based_on": 1}

    for path in ("/admin/insights/replay/", PAGE):
        page = administrator.browser.post(path, form, follow=True).text
        assert "Did you mean &quot;amount&quot;?" in page
        assert "needs 2 of &quot;finance&quot;" in page


@pytest.mark.parametrize("options", [[], ["--dry-run"]])
def test_apply_lists_what_happens_to_each_rule(rules, apply, options):
    budget = {"count": 5, "per": "1d"}
    rules(deny("a"), deny("gone", tools=["wipe"]), allow("b", budget=budget), ask("c", when="args.n > 1"))
    after = [ask("c", when="args.n > 2"), deny("a"), allow("b", budget=budget | {"count": 9}), ask("new")]

    said = apply(
        {"policy": {"rules": after, "default": {"effect": "deny"}, "grant_lifetime": "1h"}}, *options
    )

    assert said.splitlines()[:8] == [
        "changed policy: version 2",
        '  removed rule "gone": deny [wipe]',
        '  changed rule "c": when: args.n > 1 -> args.n > 2',
        '  moved rule "c": now first',
        '  changed rule "b": budget.count: 5 -> 9',
        '  added rule "new": review',
        "  changed default: effect: (not set) -> deny",
        "  changed grant_lifetime: (not set) -> 1h",
    ]


def test_replay_counts_errors_and_shows_calls_that_go_to_other_people(rules, agent, administrator, tmp_path):
    frank = cast.person("frank", "finance")
    large = ask(tools=["refund"], when="args.amount > 500", approvers={"finance": 2})
    rules(large)
    refund(agent, 10)
    refund(agent, 50_000)
    frank.approve(refund(agent, 900), arguments={"amount": 800}).expect(200)
    draft = tmp_path / "draft.json"
    draft.write_text(exactjson.dumps({"rules": [large]}))
    assert "instead of" not in commands.run("policy", "replay", draft)

    draft.write_text(exactjson.dumps({"rules": [ask("modest", when="args.amout <= 500"), large]}))
    page = administrator.browser.post("/admin/insights/replay/", {"document": draft.read_text()}).text

    for said in (commands.run("policy", "replay", draft), page.replace("&quot;", '"')):
        assert "sends 2 calls to other approvers; meets evaluation errors on 3 calls" in said
        assert "would have sent these 2 to 1 of reviewers instead of 2 of finance" in said
        assert (
            'fails on these 3, where the rule "modest" cannot be evaluated (There is no field "amout")'
            in said
        )


def test_a_fact_that_the_tool_does_not_declare_is_named_and_so_is_a_field_that_it_lacks(
    rules, agent, endpoint
):
    tools = [{"name": "refund", "facts": {"order": {"http": {"url": f"{endpoint.url}/order"}}}}]
    endpoint.answers["order"] = {"paid": 5}

    def said(when, tool="refund"):
        return " ".join(warnings(rules(allow(tools=[tool], when=when), tools=tools)))

    assert said("facts.ordr.paid > 1").endswith('"refund" declares no fact "ordr". Did you mean "order"?')
    assert said("facts.order.paid > 1", "mail").endswith('"mail" declares no fact "order".')
    assert not said("facts.order.piad > 1")
    refund(agent, 1)
    assert said("facts.order.piad > 1").endswith('have no "piad". Did you mean "paid"?')
    assert not said("facts.order.paid > 1")
