"""One module for each type of step."""

from workflows.language.graph import Spec
from workflows.steps.acting import ActingStep
from workflows.steps.agent import AgentStep
from workflows.steps.approval import ApprovalStep
from workflows.steps.base import StepType
from workflows.steps.conditional import ConditionalStep
from workflows.steps.http import HttpStep
from workflows.steps.tool import ToolStep
from workflows.steps.workflow import WorkflowStep

TYPES: dict[str, StepType] = {
    "agent": AgentStep(),
    "tool": ToolStep(),
    "http": HttpStep(),
    "conditional": ConditionalStep(),
    "approval": ApprovalStep(),
    "workflow": WorkflowStep(),
}


def type_of(spec: Spec) -> StepType:
    return TYPES[spec["type"]]


def acting_type(spec: Spec) -> ActingStep:
    """The type of a step that is known to make a call."""
    step_type = type_of(spec)
    assert isinstance(step_type, ActingStep)
    return step_type
