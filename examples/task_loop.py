"""A plain task-loop agent that does not stay alive while people think.

Each start does what it can, proposes the next risky step with its own state as the `checkpoint`,
and exits. The next start picks that state up from the review, so nothing is kept on disk.

    export SECONDKEY_KEY=skey_...
    python examples/task_loop.py TICKET-7     # proposes a refund, and exits
    python examples/task_loop.py TICKET-7     # after you decide: runs it, or plans again

Reject the refund with a reason such as "at most 40" or "no refunds on sale items".
"""

import re
import sys
from typing import Any

from secondkey import AlreadyClaimed, Client, NotApproved, Review

State = dict[str, Any]
Step = tuple[str, dict[str, Any]]


def refund(order_id: str, amount: int) -> str:
    return f"Refunded {amount} on {order_id}."


def send_voucher(order_id: str, amount: int) -> str:
    return f"Sent a voucher of {amount} for {order_id}."


TOOLS = {"refund": refund, "send_voucher": send_voucher}


def plan(state: State) -> Step | None:
    """Stands in for a model. A real planner puts `constraints` in its prompt."""
    amount, tools = state["paid"], list(TOOLS)
    for constraint in state["constraints"]:
        if limit := re.search(r"at most (\d+)", constraint["feedback"], re.IGNORECASE):
            amount = min(amount, int(limit[1]))
        else:
            tools.remove(constraint["tool"])
    return (tools[0], {"order_id": state["order_id"], "amount": amount}) if tools else None


def propose_next(client: Client, ticket: str, state: State) -> None:
    if (step := plan(state)) is None:
        print("Every remedy was refused. A person must take the ticket.")
        return
    review = client.propose(
        *step,
        reasoning="The parcel arrived broken.",
        context={"ticket": ticket, "earlier feedback": [each["feedback"] for each in state["constraints"]]},
        run_id=ticket,
        idempotency_key=f"{ticket}/{state['round']}",
        checkpoint=state,
    )
    print(f"Proposed {review.summary}. Decide at {review.url}, then run this again.")


def resume(client: Client, ticket: str, review: Review) -> None:
    if review.state == "pending":
        print(f"Still waiting at {review.url}")
        return
    try:
        print(client.execute(review, lambda approved: TOOLS[approved.tool](**approved.arguments)))
        print(review.feedback.message)
    except AlreadyClaimed as done:
        print(done)
    except NotApproved as refusal:
        print(refusal)
        state = review.checkpoint | {"round": review.checkpoint["round"] + 1}
        if not refusal.feedback.retryable:
            state["constraints"].append({"tool": review.tool, "feedback": refusal.feedback.message})
        propose_next(client, ticket, state)


def main(ticket: str = "TICKET-1") -> None:
    with Client() as client:
        if latest := next(client.reviews(run_id=ticket), None):
            resume(client, ticket, latest)
        else:
            propose_next(client, ticket, {"order_id": "A-1042", "paid": 120, "round": 1, "constraints": []})


if __name__ == "__main__":
    main(*sys.argv[1:])
