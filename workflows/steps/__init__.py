"""One module for each type of step."""

from collections.abc import Collection

from core import placeholders
from workflows.language.graph import Spec
from workflows.steps import for_each
from workflows.steps.acting import ActingStep
from workflows.steps.agent import AgentStep
from workflows.steps.approval import ApprovalStep
from workflows.steps.base import StepType
from workflows.steps.conditional import ConditionalStep
from workflows.steps.fail import FailStep
from workflows.steps.http import HttpStep
from workflows.steps.tool import ToolStep
from workflows.steps.wait import WaitStep
from workflows.steps.workflow import WorkflowStep

TYPES: dict[str, StepType] = {
    "agent": AgentStep(),
    "tool": ToolStep(),
    "http": HttpStep(),
    "conditional": ConditionalStep(),
    "approval": ApprovalStep(),
    "workflow": WorkflowStep(),
    "wait": WaitStep(),
    "fail": FailStep(),
}


def type_of(spec: Spec) -> StepType:
    return TYPES[spec["type"]]


def acting_type(spec: Spec) -> ActingStep:
    """The type of a step that is known to make a call."""
    step_type = type_of(spec)
    assert isinstance(step_type, ActingStep)
    return step_type


def describe(spec: Spec) -> str:
    """Complete the sentence "This step …", for the step as a whole."""
    return type_of(spec).describe(spec) + for_each.in_words(spec)


def references(spec: Spec, *, except_in: Collection[str] = ()) -> list[placeholders.Reference]:
    """What a valid step reads from the run and from other steps."""
    templates = [each for key, each in type_of(spec).templates(spec).items() if key not in except_in]
    own = for_each.own_names(spec)
    outer = [each for each in placeholders.references(templates) if each.parts[0] not in own]
    return outer + placeholders.references(spec.get("for_each"))
