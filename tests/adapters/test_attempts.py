"""Calls that look alike stay apart: a reused call id, a new attempt, another requester."""

import asyncio

import pytest
from agents import Agent, ModelBehaviorError, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from pydantic_ai import Agent as PydanticAgent
from pydantic_ai import (
    ApprovalRequired,
    ModelResponse,
    RunContext,
    TextPart,
    ToolCallPart,
    UnexpectedModelBehavior,
)
from pydantic_ai.models.function import FunctionModel

from examples.langgraph_agent import Model
from secondkey import Gate, langgraph, openai_agents, pydantic_ai
from secondkey.testing import FakeSecondkey
from tests.adapters.drivers import DRIVERS, OpenAI

THREAD = {"configurable": {"thread_id": "attempts"}}


@pytest.fixture
def people():
    with FakeSecondkey() as people:
        yield people


@pytest.fixture
def credited():
    return []


@pytest.fixture
def credit(credited):
    def credit(amount: int) -> str:
        """Credit an account."""
        credited.append(amount)
        return f"Credited {amount}."

    return credit


def outcomes(people):
    return [(review.arguments["amount"], review.execution.state) for review in people.reviews]


def langchain_agent(credit, turns, mode):
    """Its model asks for each turn's amounts, all under one id. Only those above 100 are gated."""

    class Scripted(Model):
        def _generate(self, messages, *args, **kwargs):
            turn = sum(each.type == "ai" for each in messages)
            calls = [{"id": "c", "name": "credit", "args": {"amount": n}} for n in [*turns, []][turn]]
            return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])

    config = {
        "allowed_decisions": ["approve", "edit", "reject"],
        "when": lambda r: r.tool_call["args"]["amount"] > 100,
    }
    middleware = HumanInTheLoopMiddleware({"credit": config}, interrupt_mode=mode)
    return create_agent(Scripted(), [credit], middleware=[middleware], checkpointer=InMemorySaver())


def told(agent):
    return [each.content for each in agent.get_state(THREAD).values["messages"] if each.type == "tool"]


@pytest.fixture(params=["batched", "per_call"])
def mode(request):
    return request.param


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("first", "ran"),
    [(lambda p: p.approve(), [500]), (lambda p: p.edit(amount=5), [5]), (lambda p: p.reject(), [])],
    ids=["approved", "edited", "rejected"],
)
def test_langchain_runs_an_ungated_call_that_reuses_an_id(
    people, credit, credited, mode, first, ran, is_async
):
    approvals = langgraph.Approvals(langchain_agent(credit, [[500], [5], [700]], mode))
    first(people), people.approve()

    start = {"messages": ["Go."]}
    asyncio.run(approvals.ainvoke(start, THREAD)) if is_async else approvals.invoke(start, THREAD)

    assert credited == [*ran, 5, 700]
    assert told(approvals.graph)[1:] == ["Credited 5.", "Credited 700."]


def test_langchain_retries_an_ungated_call_that_reused_an_id_in_another_process(
    people, credit, credited, mode
):
    failures = [ValueError("Busy.")]

    def flaky(amount: int) -> str:
        """Credit an account."""
        if amount == 5 and failures:
            raise failures.pop()
        return credit(amount)

    flaky.__name__ = "credit"
    agent = langchain_agent(flaky, [[500], [5]], mode)
    people.approve()
    with pytest.raises(ValueError, match="Busy"):
        langgraph.Approvals(agent).invoke({"messages": ["Go."]}, THREAD)

    langgraph.Approvals(agent).invoke(None, THREAD)

    assert credited == [500, 5]


def test_langchain_keeps_apart_the_calls_of_one_turn_that_share_an_id(people, credit, credited, mode):
    people.approve(), people.approve()

    langgraph.Approvals(langchain_agent(credit, [[500, 5, 700]], mode)).invoke({"messages": ["Go."]}, THREAD)

    assert sorted(credited) == [5, 500, 700]
    assert [review.execution.result for review in people.reviews] == ["Credited 500.", "Credited 700."]
    assert [review.data["editable"] for review in people.reviews] == [mode == "per_call"] * 2


def test_langchain_tells_the_truth_when_one_call_with_a_shared_id_is_rejected(people, credit, credited, mode):
    agent = langchain_agent(credit, [[500, 5, 700], [6]], mode)
    people.reject(), people.approve()

    langgraph.Approvals(agent).invoke({"messages": ["Go."]}, THREAD)

    if mode == "per_call":
        assert (sorted(credited), outcomes(people)) == ([5, 6, 700], [(500, "void"), (700, "succeeded")])
    else:
        assert (credited, outcomes(people)) == ([6], [(500, "void"), (700, "failed")])
        assert "The other calls with this id did not run either" in told(agent)[0]


def test_langchain_asks_again_after_a_void_approval(people, credit, credited, mode):
    agent = langchain_agent(credit, [[500], [500]], mode)
    people.void(reason="policy_changed"), people.approve()

    langgraph.Approvals(agent).invoke({"messages": ["Go."]}, THREAD)

    assert (credited, outcomes(people)) == ([500], [(500, "void"), (500, "succeeded")])


def pydantic_run(credit, turns):
    def respond(messages, info):
        amounts = [*turns, []][len(messages) // 2]
        return ModelResponse(
            [ToolCallPart("gated", {"amount": n}, "c") for n in amounts] or [TextPart("Done.")]
        )

    def gated(context: RunContext, amount: int) -> str:
        if amount > 100 and not context.tool_call_approved:
            raise ApprovalRequired
        return credit(amount)

    agent = PydanticAgent(FunctionModel(respond), tools=[gated], capabilities=[pydantic_ai.Approvals()])
    return asyncio.run(agent.run("Go."))


def test_pydantic_ai_keeps_apart_calls_that_reuse_an_id(people, credit, credited):
    people.void(), people.approve(), people.approve()

    pydantic_run(credit, [[500], [500], [5], [700]])

    assert (credited, outcomes(people)) == (
        [500, 5, 700],
        [(500, "void"), (500, "succeeded"), (700, "succeeded")],
    )


def test_pydantic_ai_itself_refuses_an_id_that_is_shared_in_one_turn(people, credit, credited):
    with pytest.raises(UnexpectedModelBehavior, match="unique"):
        pydantic_run(credit, [[500, 5, 700]])

    assert (credited, people.reviews) == ([], [])


def openai_agent(name, tools, *turns):
    steps = [[function_call(tool, arguments, call_id=id) for tool, arguments, id in turn] for turn in turns]
    return Agent(name, model=ScriptedModel([*steps, [assistant_message("Done.")]]), tools=tools)


def openai_credit(credit):
    async def is_large(context, arguments, call_id):
        return arguments["amount"] > 100

    return function_tool(credit, needs_approval=is_large)


def test_openai_keeps_apart_the_calls_of_different_agents_that_share_an_id(people, credit, credited):
    amounts, tool = [500, 5, 700], openai_credit(credit)
    helpers = [
        openai_agent(f"a{n}", [tool], [("credit", {"amount": n}, "c")]).as_tool(f"a{n}", "") for n in amounts
    ]
    front = openai_agent("front", helpers, [(f"a{n}", {"input": "Go."}, f"go{n}") for n in amounts])
    people.edit(amount=200), people.approve()

    asyncio.run(openai_agents.Approvals().run(front, "Go.", run_id="run"))

    assert sorted(credited) == [5, 200, 700]
    assert [review.execution.result for review in people.reviews] == ["Credited 200.", "Credited 700."]


def test_openai_itself_refuses_an_id_that_is_reused_in_one_run(people, credit, credited):
    agent = openai_agent("a", [openai_credit(credit)], *([("credit", {"amount": n}, "c")] for n in (500, 5)))
    people.approve()

    with pytest.raises(ModelBehaviorError, match="reused"):
        asyncio.run(openai_agents.Approvals().run(agent, "Go.", run_id="run"))

    assert (credited, outcomes(people)) == ([500], [(500, "succeeded")])


@pytest.mark.parametrize("name", DRIVERS)
def test_the_model_hears_why_an_approval_is_void_and_a_new_attempt_gets_a_new_review(people, tmp_path, name):
    driver, call = DRIVERS[name](tmp_path), {"order_id": "A-1", "amount": 5}
    people.hold()
    driver.start(call, wait=0)
    people.void(reason="tool_changed")

    assert "the tool has changed, so it did not run. You may ask again." in driver.resume()
    people.hold()
    assert driver.start(call, wait=0) is None
    people.approve()

    assert "Refunded 5" in driver.resume()
    assert (driver.ledger, outcomes(people)) == ([["A-1", 5]], [(5, "void"), (5, "succeeded")])


@pytest.mark.parametrize("resumer", [{}, {"on_behalf_of": "bob"}])
@pytest.mark.parametrize("name", DRIVERS)
def test_a_paused_call_keeps_its_review_whoever_resumes_it(people, tmp_path, name, resumer):
    people.hold()
    DRIVERS[name](tmp_path, on_behalf_of="ann").start({"order_id": "A-1", "amount": 5}, wait=0)
    people.approve()

    assert "Refunded 5" in DRIVERS[name](tmp_path, **resumer).resume()
    assert [review.data["on_behalf_of"] for review in people.reviews] == ["ann"]


def test_openai_never_gives_a_new_call_the_review_of_another_requester(people, tmp_path):
    driver = OpenAI(tmp_path)
    for requester in ("ann", "bob"):
        people.approve()
        with Gate().using(on_behalf_of=requester):
            driver.start({"order_id": "A-1", "amount": 5})

    assert [review.data["on_behalf_of"] for review in people.reviews] == ["ann", "bob"]
    assert len(driver.ledger) == 2
