"""One module for each type of step."""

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
