"""A node is run again to resume it, and must act only on what was approved."""

import asyncio
from decimal import Decimal

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, RetryPolicy, interrupt
from pydantic import SecretStr

from secondkey import AlreadyClaimed, Expired, NotApproved, Rejected, SecondkeyError
from secondkey.langgraph import Approvals, approved, replay
from secondkey.testing import FakeSecondkey
from tests.adapters.test_langgraph import EMPTY, State, graph_of

THREAD = {"configurable": {"thread_id": "nodes"}}


@pytest.fixture
def people():
    with FakeSecondkey() as people:
        yield people


@pytest.fixture(params=["sync", "async"])
def run(request):
    def run(graph):
        approvals = Approvals(graph)
        if request.param == "async":
            return asyncio.run(approvals.ainvoke(EMPTY, THREAD))
        return approvals.invoke(EMPTY, THREAD)

    return run


def outcomes(people):
    return [review.execution.state for review in people.reviews]


@pytest.mark.parametrize(("edit", "paid"), [({}, 40), ({"amount": 30}, 30)])
def test_approved_returns_what_was_approved_whatever_the_node_computes(desk, later, order, edit, paid):
    calls = iter([{"amount": Decimal(40)}, {"amount": Decimal(900), "tip": 5}])
    graph = graph_of(node=lambda: approved("pay", {"order": order, "key": SecretStr("hush")} | next(calls)))
    result = later(Approvals(graph).invoke, EMPTY, {"configurable": {"thread_id": order}})

    review = desk.approve(**edit)

    [heard] = result.result()["heard"]
    assert heard == {"order": order, "key": SecretStr("hush"), "amount": paid}
    assert (type(heard["amount"]), review["tool"], desk.outcomes()) == (Decimal, "pay", ["succeeded"])


@pytest.mark.parametrize(
    ("decision", "error"), [("reject", Rejected), ("expire", Expired), ("void", Expired)]
)
def test_approved_raises_in_the_node_without_an_approval(people, run, decision, error):
    def node():
        try:
            return approved("pay", {"amount": 40})
        except error as refusal:
            return str(refusal)

    getattr(people, decision)()

    assert "did not run" in run(graph_of(node=node))["heard"][0]


def test_approved_never_returns_the_arguments_of_another_tool(people, run):
    tools = iter(["pay", "wipe"])
    people.approve()

    with pytest.raises(NotApproved, match="something other than what was approved"):
        run(graph_of(node=lambda: approved(next(tools), {"amount": 40})))

    assert outcomes(people) == ["failed"]


def test_approved_takes_no_answer_from_anywhere_else():
    graph = graph_of(node=lambda: approved("pay", {"amount": 40}))
    graph.invoke(EMPTY, THREAD)

    with pytest.raises(SecondkeyError, match="through Approvals"):
        graph.invoke(Command(resume=True), THREAD)


def test_a_node_that_fails_or_is_retried_pays_once(people):
    paid = []

    def pay(state):
        paid.append(approved("pay", {"amount": 40}))
        raise ConnectionError

    retry = RetryPolicy(initial_interval=0, jitter=False, retry_on=ConnectionError)
    graph = (
        StateGraph(State).add_node(pay, retry_policy=retry).add_edge(START, "pay").compile(InMemorySaver())
    )
    people.approve()

    for input in (EMPTY, None):
        with pytest.raises(AlreadyClaimed):
            Approvals(graph).invoke(input, THREAD)
    with pytest.raises(SecondkeyError, match="through Approvals"):
        graph.invoke(None, THREAD)

    assert (paid, outcomes(people)) == ([{"amount": 40}], ["unknown"])


def test_an_error_in_a_later_node_does_not_hide_that_the_call_succeeded(people, run):
    builder = StateGraph(State).add_node("pay", lambda state: {"heard": [approved("pay", {})]})
    builder.add_node("after", lambda state: 1 / 0).add_edge(START, "pay").add_edge("pay", "after")
    people.approve()

    with pytest.raises(ZeroDivisionError):
        run(builder.compile(InMemorySaver()))

    assert outcomes(people) == ["succeeded"]


ASKS = {
    "object": lambda amount: interrupt({"amount": amount}),
    "bool": lambda amount: interrupt(f"Pay {amount}?", response_schema=bool),
    "inbox": lambda amount: (
        interrupt({"action_request": {"action": "pay", "args": {"amount": amount}}})[0]["type"] == "accept"
    ),
}


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(("replayed", "paid", "outcome"), [(40, 40, "succeeded"), (900, None, "failed")])
@pytest.mark.parametrize("shape", ASKS)
def test_a_plain_yes_holds_only_for_the_value_that_was_shown(
    people, run, shape, replayed, paid, outcome, nested
):
    quotes = iter([40, replayed])

    def pay(state):
        amount = next(quotes)
        return {"heard": [amount if ASKS[shape](amount) else None]}

    builder = StateGraph(State).add_node(pay).add_edge(START, "pay")
    if nested:
        builder = StateGraph(State).add_node("inner", builder.compile()).add_edge(START, "inner")
    people.approve()

    assert (run(builder.compile(InMemorySaver()))["heard"], outcomes(people)) == ([paid], [outcome])


def test_an_earlier_yes_is_checked_again_at_each_resume(people):
    quotes = iter([40, 40, 900])
    graph = graph_of(node=lambda: (interrupt({"amount": next(quotes)}), interrupt("Which card?")))
    people.approve(), people.hold()
    Approvals(graph, wait=0.2).invoke(EMPTY, THREAD)
    people.answer("Visa")

    assert list(Approvals(graph).invoke(None, THREAD)["heard"][0]) == [False, "Visa"]


def test_a_yes_that_the_node_never_asks_for_again_is_not_recorded_as_a_success(people, run):
    quotes = iter([400, 90])
    people.approve()

    run(graph_of(node=lambda: (amount := next(quotes)) < 100 or interrupt({"amount": amount})))

    assert outcomes(people) == ["unknown"]


def test_a_graph_that_is_resumed_without_approvals_is_left_alone():
    replay.install()
    quotes = iter([40, 900])
    graph = graph_of(node=lambda: interrupt({"amount": next(quotes)}))
    graph.invoke(EMPTY, THREAD)

    assert graph.invoke(Command(resume=True), THREAD)["heard"] == [True]
