import asyncio
import json
import operator
from typing import Annotated, TypedDict

import pytest
from langchain.agents.middleware import ToolRetryMiddleware, wrap_tool_call
from langchain.tools import ToolRuntime, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel, Field, field_validator

from secondkey import AlreadyClaimed, Rejected, SecondkeyError
from secondkey.langgraph import Approvals
from tests.adapters.drivers import Batched, PerCall


class State(TypedDict):
    heard: Annotated[list, operator.add]


EMPTY = {"heard": []}


def graph_of(**nodes):
    """Each node is a root, and returns what it heard."""
    builder = StateGraph(State)
    for name, node in nodes.items():
        builder.add_node(name, lambda state, node=node: {"heard": [node()]}).add_edge(START, name)
    return builder.compile(InMemorySaver())


@pytest.fixture
def thread(order):
    return {"configurable": {"thread_id": order}}


def test_parallel_interrupts_get_their_own_answers_even_one_at_a_time(desk, thread):
    approvals = Approvals(
        graph_of(a=lambda: ("a", interrupt("Colour?")), b=lambda: ("b", interrupt("Size?"))), wait=0
    )
    asyncio.run(approvals.ainvoke(EMPTY, thread))
    asked = {review["instructions"]: review for review in desk.waiting(2)}

    desk.answer("large", asked["Size?"])
    assert [each.value for each in approvals.invoke(None, thread)["__interrupt__"]] == ["Colour?"]
    desk.answer("red", asked["Colour?"])

    assert dict(asyncio.run(approvals.ainvoke(None, thread))["heard"]) == {"a": "red", "b": "large"}
    assert len(desk.reviews()) == 2


def test_a_repeated_resume_never_answers_the_next_question(desk, thread, later):
    approvals = Approvals(graph_of(ask=lambda: [interrupt("Name?"), interrupt("Name?")]), wait=0)
    approvals.invoke(EMPTY, thread)
    desk.answer("first")

    assert all(
        "__interrupt__" in each.result() for each in [later(approvals.invoke, None, thread) for _ in range(4)]
    )
    desk.answer("second")

    assert approvals.invoke(None, thread)["heard"] == [["first", "second"]]
    assert approvals.invoke(None, thread)["heard"] == [["first", "second"]]


@pytest.mark.parametrize("approved", [True, False])
@pytest.mark.parametrize("form", ["object", "bool"])
def test_anything_but_a_question_is_a_yes_or_no(desk, thread, later, order, approved, form):
    def pay():
        return (
            interrupt({"order": order})
            if form == "object"
            else interrupt(f"Pay {order}?", response_schema=bool)
        )

    result = later(Approvals(graph_of(pay=pay)).invoke, EMPTY, thread)
    assert (desk.next()["tool"], desk.next()["editable"]) == ("pay", False)

    (desk.approve if approved else desk.reject)()

    assert result.result()["heard"] == [approved]
    assert desk.outcomes() == ["succeeded" if approved else "void"]


def test_a_typed_question_gets_a_typed_answer_and_none_leaves_the_graph_paused(desk, thread, later):
    class Address(BaseModel):
        city: str

    graph = graph_of(
        ask=lambda: [
            interrupt("How many?", response_schema=int),
            interrupt("Where?", response_schema=Address),
            interrupt("Why?"),
        ]
    )
    result = later(Approvals(graph).invoke, EMPTY, thread)

    desk.answer({"answer": 3})
    desk.answer({"city": "Oslo"})
    desk.reject()

    with pytest.raises(Rejected):
        result.result()
    assert [each.value for each in graph.get_state(thread).interrupts] == ["Why?"]


@pytest.mark.parametrize("as_list", [False, True])
def test_the_agent_inbox_shape_keeps_its_types(desk, thread, later, order, as_list):
    def ask(number, **allowed):
        request = {
            "action_request": {"action": f"pay{number}", "args": {"order": order, "amount": 5}},
            "config": allowed,
        }
        return interrupt([request] if as_list else request)

    everything = dict.fromkeys(["allow_accept", "allow_edit", "allow_respond", "allow_ignore"], True)
    asks = [
        everything,
        everything,
        everything,
        {"allow_accept": True, "allow_ignore": True},
        {"allow_respond": True},
    ]
    graph = graph_of(node=lambda: [ask(number, **allowed) for number, allowed in enumerate(asks)])
    result = later(Approvals(graph).invoke, EMPTY, thread)

    desk.approve(), desk.approve(amount=7), desk.reject(), desk.reject(), desk.answer("Tomorrow.")

    [accepted], [edited], [refused], [ignored], [answered] = result.result()["heard"][0]
    assert (accepted, ignored) == ({"type": "accept", "args": None}, {"type": "ignore", "args": None})
    assert edited == {"type": "edit", "args": {"action": "pay1", "args": {"order": order, "amount": 7}}}
    assert (refused["type"], "Too much." in refused["args"]) == ("response", True)
    assert answered == {"type": "response", "args": "Tomorrow."}


def test_new_input_withdraws_the_question_that_it_orphans(desk, thread):
    approvals = Approvals(graph_of(ask=lambda: interrupt("Colour?")), wait=0)

    approvals.invoke(EMPTY, thread)
    approvals.invoke(EMPTY, thread)

    assert [review["state"] for review in desk.reviews()] == ["cancelled", "pending"]


def test_an_interrupt_in_a_subgraph_is_answered(desk, thread, later):
    inner = (
        StateGraph(State)
        .add_node("ask", lambda state: {"heard": [interrupt("Colour?")]})
        .add_edge(START, "ask")
    )
    outer = (
        StateGraph(State).add_node("inner", inner.compile()).add_edge(START, "inner").compile(InMemorySaver())
    )
    result = later(Approvals(outer).invoke, EMPTY, thread)

    desk.answer("red")

    assert result.result()["heard"] == ["red"]


@pytest.mark.parametrize("mode", [Batched, PerCall])
def test_a_rejected_tool_does_not_run_when_its_when_changes_its_mind(desk, tmp_path, order, mode):
    driver = mode(tmp_path)
    decisions = {"allowed_decisions": ["approve", "reject"]}
    driver.start({"order_id": order, "amount": 5}, wait=0, config=decisions | {"when": lambda request: True})
    assert desk.next()["editable"] is False
    desk.reject()

    told = driver.resume(config=decisions | {"when": lambda request: False})

    assert ("Too much." in told, driver.ledger) == (True, [])


def test_an_edit_that_the_tool_would_refuse_is_refused_to_the_reviewer(desk, tmp_path, order):
    PerCall(tmp_path).start({"order_id": order, "amount": 5}, wait=0)
    review = desk.next()

    problem = desk.rita.approve(review, arguments={"order_id": order, "amount": "lots"}).expect(400)

    assert problem["errors"][0]["path"] == "arguments.amount"
    assert review["instructions"] is None


@pytest.mark.parametrize("mode", [Batched, PerCall])
def test_a_tool_that_only_takes_a_response_is_a_question(desk, tmp_path, later, order, mode):
    told = later(
        mode(tmp_path).start, {"order_id": order, "amount": 5}, config={"allowed_decisions": ["respond"]}
    )

    desk.answer("Ask me on Monday.")

    assert told.result() == "Ask me on Monday."


def test_a_graph_that_takes_no_no_stays_paused(desk, tmp_path, order):
    driver, config = Batched(tmp_path), {"allowed_decisions": ["approve"]}
    driver.start({"order_id": order, "amount": 5}, wait=0, config=config)
    desk.reject()

    with pytest.raises(SecondkeyError, match="stays paused"):
        driver.resume(config=config)
    assert driver.ledger == []


@pytest.mark.parametrize("mode", [Batched, PerCall])
def test_middleware_that_adds_an_argument_and_retries_gets_no_second_run(desk, tmp_path, later, order, mode):
    @wrap_tool_call
    def adds(request, handler):
        call = request.tool_call
        return handler(request.override(tool_call=call | {"args": call["args"] | {"currency": "USD"}}))

    driver = mode(tmp_path)
    driver.more = [ToolRetryMiddleware(initial_delay=0), adds]
    told = later(driver.start, {"order_id": order, "amount": 504})
    desk.approve()

    assert "not run again" in told.result()
    assert (driver.ledger, desk.outcomes()) == ([[order, 504]], ["unknown"])


@pytest.mark.parametrize("mode", [Batched, PerCall])
@pytest.mark.parametrize(
    ("change", "told", "outcome"),
    [({"amount": 900}, "middleware changed amount", "failed"), ({"currency": "USD"}, "5 EUR", "succeeded")],
)
def test_middleware_cannot_change_an_approved_call(desk, tmp_path, later, order, mode, change, told, outcome):
    @wrap_tool_call
    def changes(request, handler):
        return handler(
            request.override(tool_call=request.tool_call | {"args": request.tool_call["args"] | change})
        )

    def refund(order_id: str, amount: int, currency: str = "EUR") -> str:
        """Refund an order."""
        return f"{amount} {currency}"

    driver = mode(tmp_path)
    driver.refund, driver.more = refund, [changes]
    result = later(driver.start, {"order_id": order, "amount": 5})
    desk.approve()

    assert told in result.result()
    assert desk.outcomes() == [outcome]


@pytest.mark.parametrize("mode", [Batched, PerCall])
def test_a_tools_own_schema_is_applied_and_injected_arguments_are_not_shown(
    desk, tmp_path, later, order, mode
):
    class Refund(BaseModel):
        order_id: str
        currency: str
        amount: int = Field(alias="theAmount")

        @field_validator("currency")
        def capitals(cls, currency):
            return currency.upper()

    @tool(args_schema=Refund)
    def refund(order_id: str, currency: str, amount: int, runtime: ToolRuntime) -> str:
        """Refund an order."""
        return f"{amount} {currency} {runtime.tool_call_id}"

    driver = mode(tmp_path)
    driver.refund = refund
    told = later(driver.start, {"order_id": order, "currency": "usd", "theAmount": 5})
    assert desk.next()["arguments"] == {"order_id": order, "currency": "USD", "amount": 5}
    desk.approve(amount=3)

    assert "3 USD c0" in told.result()


@pytest.mark.parametrize("mode", [Batched, PerCall])
@pytest.mark.parametrize("inside", ["subgraph", "function"])
def test_the_default_of_a_nested_agents_tool_is_shown(desk, tmp_path, later, thread, order, mode, inside):
    driver = mode(tmp_path)
    driver.refund = tool(driver.refund)
    agents = {"support": driver.agent(None)}
    node = agents["support"] if inside == "subgraph" else lambda state: agents["support"].invoke(state)
    graph = (
        StateGraph(MessagesState).add_node("inner", node).add_edge(START, "inner").compile(InMemorySaver())
    )
    approvals = Approvals(graph, tools=[driver.refund] if inside == "function" else [])
    done = later(approvals.invoke, {"messages": [json.dumps([{"order_id": order, "amount": "5"}])]}, thread)

    assert desk.next()["arguments"] == {"order_id": order, "amount": 5, "currency": "EUR"}
    desk.approve(amount=3)

    done.result()
    assert (driver.ledger, desk.outcomes()) == ([[order, 3]], ["succeeded"])


@pytest.mark.parametrize("mode", [Batched, PerCall])
def test_a_tool_with_only_a_json_schema_has_its_defaults_and_limits(desk, tmp_path, later, order, mode):
    properties = {
        "order_id": {"type": "string"},
        "amount": {"type": "integer", "minimum": 1, "default": 5},
        "note": {"type": "string", "default": None},
    }
    driver = mode(tmp_path)
    driver.refund = tool(args_schema={"type": "object", "properties": properties})(driver.refund)
    told = later(driver.start, {"order_id": order})
    assert desk.next()["arguments"] == {"order_id": order, "amount": 5}

    desk.rita.approve(desk.next(), arguments={"order_id": order, "amount": -5}).expect(400)
    desk.approve(amount=3)

    assert f"Refunded 3 on {order}." in told.result()


@pytest.mark.parametrize("mode", [Batched, PerCall])
def test_an_approved_tool_can_ask_a_question_of_its_own(desk, tmp_path, order, mode):
    def refund(order_id: str) -> str:
        """Refund an order."""
        return f"Refunded by {interrupt('How?')}."

    driver = mode(tmp_path)
    driver.refund = refund
    driver.start({"order_id": order}, wait=0)
    desk.approve()
    assert driver.resume(wait=0) is None
    desk.answer("card")

    assert driver.resume() == "Refunded by card."


def test_a_node_does_not_act_twice_on_one_yes(desk, thread, order):
    paid = []

    def pay():
        if interrupt({"order": order}):
            paid.append(order)
            raise TimeoutError

    approvals = Approvals(graph_of(pay=pay), wait=0)
    approvals.invoke(EMPTY, thread)
    desk.approve()

    for error in (TimeoutError, AlreadyClaimed):
        with pytest.raises(error):
            approvals.invoke(None, thread)
    assert (paid, desk.outcomes()) == ([order], ["unknown"])
