"""What a fact adds to an allowed call: python -m benchmarks.fact_cost [--postgres] [--beside COMMAND]"""

import argparse
import http.client
import time
from contextlib import ExitStack
from statistics import median

from benchmarks import harness
from tests.support.endpoint import Endpoint

ROUNDS, CALLS = 9, 100
ORDER = {"paid": 84.2, "refunded": 0, "status": "delivered"}
PLAIN = {"name": "small", "tools": ["plain"], "when": "args.amount <= 84.20", "effect": "allow"}
WITH_A_FACT = PLAIN | {
    "name": "within-paid",
    "tools": ["refund"],
    "when": "args.amount <= facts.order.paid - facts.order.refunded",
}


def allowed_call(site, tool):
    client = harness.Light(site.port, site.keys["support-bot"])

    def call(number):
        arguments = {"order_id": "A-1", "amount": 5, "number": number}
        review = client("reviews", {"tool": tool, "arguments": arguments, "claim_id": "c"})
        assert review["execution"]["claimed_by_you"]

    return call


def source_alone(shop):
    def call(number):
        connection = http.client.HTTPConnection("127.0.0.1", shop.server_port)
        connection.request("GET", "/orders/A-1")
        connection.getresponse().read()
        connection.close()

    return call


def milliseconds(call):
    times = []
    for number in range(CALLS):
        started = time.perf_counter()
        call(number)
        times.append((time.perf_counter() - started) * 1000)
    return median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true", help="PostgreSQL and Redis, instead of SQLite.")
    parser.add_argument(
        "--beside", metavar="COMMAND", help="The `secondkey` command of a version to compare with."
    )
    options = parser.parse_args()
    with ExitStack() as stack:
        shop = stack.enter_context(Endpoint())
        shop.answers["orders/A-1"] = ORDER
        source = {"http": {"url": shop.url + "/orders/{{args.order_id}}"}, "watch": ["status", "refunded"]}
        tools = [{"name": "plain"}, {"name": "refund", "facts": {"order": source}}]
        site = stack.enter_context(harness.site(options.postgres))
        site.populate(tools=tools, policy={"rules": [PLAIN, WITH_A_FACT]}).start()
        calls = {
            "without facts": allowed_call(site, "plain"),
            "with one fact": allowed_call(site, "refund"),
            "the source alone": source_alone(shop),
        }
        if options.beside:
            other = stack.enter_context(harness.site(options.postgres, command=options.beside))
            other.run("migrate")
            other.configure(tools=tools[:1], policy={"rules": [PLAIN]}).start()
            calls["the other version"] = allowed_call(other, "plain")
        rounds = [{name: milliseconds(call) for name, call in calls.items()} for _ in range(ROUNDS + 1)][1:]
    for name in calls:
        print(f"{name}: {median(each[name] for each in rounds):.2f} ms")
    added = median(
        each["with one fact"] - each["without facts"] - each["the source alone"] for each in rounds
    )
    print(f"A fact adds {added:.2f} ms to its source's own time.")
    if options.beside:
        ratio = median(each["without facts"] / each["the other version"] for each in rounds)
        print(f"A call without facts takes {ratio:.2f} times as long as in the other version.")


if __name__ == "__main__":
    main()
