"""The two kinds of review that an agent opens itself: a call that it wants to make, and a question."""

from typing import Any

from audit.actors import Actor
from core import display, exactjson, schemas
from notifications import outbox
from reviews import facts, questions, subjects
from reviews.guards import Guard
from reviews.models import Execution, Kind, Review, State
from reviews.models.traits import Traits
from reviews.options import Option
from reviews.policy import precedent
from reviews.policy.judge import Verdict, check_schema, judge_new, route_question
from reviews.services import dispatch, results
from reviews.summaries import summary_of_call
from tools.registry import tool_named

ANSWER = Option("approve", "Send the answer", "approve", "The agent gets it.")
DECLINE = Option("reject", "Decline", "reject", "The agent is told your reason, and gets no answer.")


@subjects.register
class ActionSubject(subjects.AgentSubject):
    kind = Kind.ACTION
    traits = Traits(
        is_call=True, is_from_agent=True, remembers_rejection=True, can_be_granted=True, reason_reader="agent"
    )

    def work_ahead(self, review: Review) -> None:
        if exactjson.is_large(review.arguments):
            precedent.identify(review, None)
            if tool := tool_named(review.tool):
                schemas.check_ahead(review.arguments, tool.schema)

    def prepare(self, review: Review, guard: Guard) -> Verdict:
        tool = tool_named(review.tool)
        review.secret_fields = tool.secret_fields if tool else None
        review.confined = guard.confines
        review.summary = summary_of_call(review, tool)
        # A call that is refused anyway asks no source.
        if tool and tool.facts and not guard.objection(review.tool, review.arguments):
            check_schema(review.arguments, tool.schema)
            facts.fetch_for(review, tool)
        verdict = judge_new(review, tool, guard=guard)
        assert verdict
        return verdict

    def handle_ending(self, review: Review, actor: Actor) -> None:
        if review.state == State.EXPIRED:
            outbox.notify("review.expired", review, [review.owner])
        elif review.run_by_server and (review.state, review.execution) == (
            State.APPROVED,
            Execution.UNCLAIMED,
        ):
            dispatch.queue(review)

    def deliver(self, review: Review, status: str, released: Review | None) -> None:
        results.finish(review, status, released)


@subjects.register
class QuestionSubject(subjects.AgentSubject):
    kind = Kind.QUESTION
    traits = Traits(
        is_from_agent=True,
        is_answered=True,
        headline="Question",
        reason_reader="agent",
        offers_usual_reasons=False,
        ending_labels={
            State.APPROVED: "Answered",
            State.REJECTED: "Left unanswered",
            State.CANCELLED: "Left unanswered",
        },
    )

    def work_ahead(self, review: Review) -> None:
        if review.response_schema is not None:
            questions.check_schema(review.response_schema)

    def prepare(self, review: Review, guard: Guard) -> Verdict:
        review.editable = False
        review.summary = display.glimpse(review.instructions, 200)
        return route_question(review)

    def is_repeat(self, review: Review, earlier: Review) -> bool:
        return super().is_repeat(review, earlier) and earlier.instructions == review.instructions

    def options(self, review: Review) -> list[Option]:
        return [ANSWER, DECLINE]

    def check_answer(self, review: Review, option: Option, answer: Any) -> None:
        if option == ANSWER:
            questions.check_answer(review, answer)
        else:
            super().check_answer(review, option, answer)
