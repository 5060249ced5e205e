from collections.abc import Iterator
from functools import partial
from typing import Any

from accounts import directory
from core.errors import Fault, Invalid
from tools import runners
from tools.registry import AGENT_PREFIX
from workflows.language.graph import Graph, Spec
from workflows.steps import acting
from workflows.steps.base import INPUT, Known, unknown


class AgentStep(acting.ActingStep):
    properties = acting.PROPERTIES | {
        "agent_id": {"type": "string", "description": 'The name of an agent that has "runs".'},
        "input": INPUT,
    }
    required = ["agent_id"]

    def check(self, spec: Spec, graph: Graph, known: Known) -> Iterator[Fault]:
        yield from super().check(spec, graph, known)
        yield from unknown("agent_id", "callable agent", spec.get("agent_id"), known.agents)

    def describe(self, spec: Spec) -> str:
        return f"calls the agent {spec['agent_id']}"

    def tool(self, spec: Spec) -> str:
        return AGENT_PREFIX + spec["agent_id"]

    def target(self, spec: Spec, input: dict[str, Any], *, trusted: bool) -> acting.Target:
        agent = directory.agents()[spec["agent_id"]]
        if not (agent.is_active and agent.runs):
            raise Invalid(f'The agent "{agent}" is deactivated, or no longer says how it is called.')
        return acting.Target(partial(runners.run, agent), runners.is_idempotent(agent))
