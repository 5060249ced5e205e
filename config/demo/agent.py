"""The demo's sample agent. It knows the server only through the SDK, as yours would."""

import time
from collections.abc import Callable
from decimal import Decimal

from secondkey import Gate, NotApproved, SecondkeyError

TICKETS = [
    (1042, "Mara Lindqvist", "120.00", "One of the two lamps arrived with a cracked shade."),
    (1077, "Tomás Ferreira", "34.50", "I was charged twice for express delivery."),
    (1103, "Aiko Tanabe", "899.00", "The sofa is a darker green than on your site."),
]
PAUSE_SECONDS = 20
RUN = "support-queue"


def work(url: str, key: str, say: Callable[[str], None]) -> None:
    gate = Gate(url, key)

    @gate.requires_approval(instructions="Check the amount against the complaint.", timeout_seconds=4 * 3600)
    def refund(order_id: str, customer: str, amount: Decimal, currency: str = "EUR") -> dict[str, object]:
        say(f"Refunded {amount} {currency} to {customer} on order {order_id}.")
        return {"refunded": amount, "currency": currency, "receipt": f"R-{order_id}"}

    time.sleep(1)  # The server is starting on another thread.
    for left_over in gate.client.reviews(state="pending", run_id=RUN):
        gate.client.cancel(left_over, "The demo was restarted.")
    # Use new orders at each start. Otherwise a remembered rejection would decide them.
    offset = 100 * len({each.arguments["order_id"] for each in gate.client.reviews(run_id=RUN)})
    for number, customer, amount, complaint in TICKETS:
        order_id = f"A-{number + offset}"
        say(f"Asking to refund {amount} EUR on order {order_id}, and waiting for your decision.")
        try:
            with gate.using(
                on_behalf_of="sam",
                run_id=RUN,
                reasoning="The customer has a complaint, so I propose to refund what they paid.",
                context={"complaint": complaint},
            ):
                refund(order_id, customer, Decimal(amount))
        except NotApproved as refusal:
            say(str(refusal))
        except SecondkeyError as error:
            say(f"Nothing was refunded: {error}")
        time.sleep(PAUSE_SECONDS)
    say("That was my last ticket. Restart the demo for more.")
