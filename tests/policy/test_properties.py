"""Policy and tools change at random while calls are open."""

from itertools import count

import pytest
from django.db import transaction
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support import cast

AMOUNTS = [5, 50, 500]
ROLES = {"rita": "reviewers", "frank": "finance"}
RULES = st.fixed_dictionaries(
    {
        "name": st.sampled_from("abc"),
        "from": st.sampled_from(AMOUNTS),
        "does": st.sampled_from(
            [
                {"effect": "allow"},
                {"effect": "deny"},
                {"effect": "review", "approvers": {"reviewers": 1}},
                {"effect": "review", "approvers": {"finance": 1}},
                {"effect": "review", "approvers": {"reviewers": 1, "finance": 1}},
                {"effect": "review", "approvers": {"reviewers": 1}, "on_timeout": "approve"},
            ]
        ),
    }
)
POLICIES = st.lists(RULES, min_size=1, max_size=3, unique_by=lambda rule: rule["name"])
TOOLS = st.fixed_dictionaries(
    {
        "path": st.sampled_from(["here", "here", "there"]),
        "most": st.sampled_from([1000, 1000, 100]),
        "requires_approval": st.sampled_from([False, False, True]),
    }
)
CALLS = st.tuples(st.sampled_from(["claimed", "served", "step"]), st.sampled_from(AMOUNTS))
EVENTS = st.one_of(
    st.tuples(st.just("propose"), CALLS),
    st.tuples(st.just("vote"), st.sampled_from(list(ROLES))),
    st.tuples(st.just("policy"), POLICIES),
    st.tuples(st.just("tool"), TOOLS),
    st.tuples(st.sampled_from(["wait", "work", "change something else"]), st.none()),
)


class World:
    """Follows the contract apart from the server's own code."""

    def __init__(self, apply, endpoint, agent):
        self.apply, self.endpoint, self.agent = apply, endpoint, agent
        self.tool, self.numbers = {"path": "here", "most": 1000, "requires_approval": False}, count()
        self.votes, self.ran = set(), []

    def configure(self, *more_rules):
        both = {"schema": {"properties": {"amount": {"maximum": self.tool["most"]}}}}
        both["requires_approval"] = self.tool["requires_approval"]
        rules = [
            {"name": rule["name"], "tools": ["*"], "when": f"args.amount >= {rule['from']}", **rule["does"]}
            for rule in self.policy
        ]
        return self.apply(
            {
                "tools": [
                    {"name": "claimed", **both},
                    {"name": "served", "runs": self.endpoint.runs(self.tool["path"]), **both},
                ],
                "policy": {"default": {"timeout": 60}, "rules": [*more_rules, *rules]},
                "workflows": [{"name": "flow", "definition": {"steps": [STEP]}}],
            }
        )

    def check(self, arguments, path):
        """For a call that runs now."""
        number, amount = arguments["n"], arguments["amount"]
        assert number not in self.ran
        self.ran.append(number)
        assert amount <= self.tool["most"]
        matching = [rule["does"] for rule in self.policy if amount >= rule["from"]]
        rule = [*matching, {"effect": "review", "approvers": {"reviewers": 1}}][0]
        voted = {ROLES[name] for n, name, shown in self.votes if n == number and path in (None, shown)}
        assert rule["effect"] != "deny"
        assert voted or not self.tool["requires_approval"]
        if rule["effect"] == "review" and not voted >= rule["approvers"].keys():
            assert rule.get("on_timeout") == "approve"


STEP = {"id": "pay", "type": "tool", "tool_name": "served", "input": "{{workflow.input}}"}


@pytest.mark.slow
@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(
    policy=POLICIES,
    first=st.lists(CALLS, min_size=2, max_size=3),
    events=st.lists(EVENTS, min_size=3, max_size=8),
)
def test_whatever_runs_is_fine_by_the_policy_and_tool_of_that_moment(
    apply, endpoint, agent, reviewer, workers, clock, policy, first, events
):
    endpoint.received.clear()
    with transaction.atomic():
        voters = {"rita": reviewer, "frank": cast.person("frank", "finance")}
        world = World(apply, endpoint, agent)
        world.policy = policy
        world.configure()

        for event, detail in [*(("propose", call) for call in first), *events, ("work", None)]:
            if event == "propose":
                way, arguments = detail[0], {"n": next(world.numbers), "amount": detail[1]}
                if way == "step":
                    agent.start("flow", arguments)
                else:
                    agent.post("reviews", tool=way, arguments=arguments).expect(201, 400)
            elif event == "vote":
                for review in voters[detail].pending():
                    review = voters[detail].get(review)
                    if voters[detail].approve(review).status_code == 200:
                        world.votes.add((review["arguments"]["n"], detail, world.tool["path"]))
            elif event in ("policy", "tool"):
                setattr(world, event, detail)
                world.configure()
            elif event == "wait":
                clock.advance(seconds=61)
            elif event == "change something else":
                workers.run_all()
                other = {"name": f"other {next(world.numbers)}", "tools": ["other"], "effect": "deny"}
                assert "This affects 0 open calls." in world.configure(other)
            else:
                workers.run_all()
                for review in agent.read("reviews?tool=claimed")["results"]:
                    if agent.claim(review).status_code == 200:
                        world.check(review["arguments"], None)
            while endpoint.received:
                request = endpoint.received.pop()
                assert request.path == f"/{world.tool['path']}"
                world.check(request.body, world.tool["path"])
        transaction.set_rollback(True)
