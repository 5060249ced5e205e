from decimal import Decimal

import pytest

from tests.policy.building import allow

WITHIN_PAID = "args.amount <= facts.order.paid - facts.order.refunded"
within_paid = allow("within-paid", tools=["refund"], when=WITHIN_PAID)


class Shop:
    """A source of orders, and a tool `refund` that reads them."""

    def __init__(self, endpoint, rules):
        self.endpoint, self.rules = endpoint, rules
        self.source = {
            "http": {"url": endpoint.url + "/orders/{{args.order_id}}"},
            "watch": ["status", "refunded"],
        }
        self.set()

    def set(self, order="A-1", **changes):
        usual = {"paid": Decimal("84.20"), "refunded": 0, "status": "delivered", "note": "Ring twice"}
        self.endpoint.answers[f"orders/{order}"] = usual | changes

    def answer(self, answer):
        self.endpoint.answers["orders/A-1"] = answer

    def open(self, *rules, facts=None, policy=(), **tool):
        return self.rules(
            *rules,
            tools=[{"name": "refund", "facts": facts or {"order": self.source}, **tool}],
            **dict(policy),
        )

    @property
    def asked(self):
        return [request.path for request in self.endpoint.received if request.method == "GET"]


@pytest.fixture
def shop(endpoint, rules):
    return Shop(endpoint, rules)
