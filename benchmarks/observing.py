"""What observing adds to a call: python -m benchmarks.observing [--postgres]"""

import time
from decimal import Decimal
from statistics import mean, median, quantiles

from benchmarks import harness
from secondkey import Gate
from tests.support.waiting import free_port

CALLS, PAUSE = 3000, 0.002  # With the pause, the thread sends while the calls go on.
POLICY = {"rules": [{"name": "small", "when": "args.amount <= 50", "effect": "allow"}]}


def refund(order_id: str, amount: Decimal, lines: list[dict[str, int]], currency: str = "EUR"):
    return order_id


def milliseconds(function, number):
    start = time.perf_counter()
    function(f"A-{number}", Decimal("12.50"), [{"item": 1, "count": 2}, {"item": 7, "count": 1}])
    return (time.perf_counter() - start) * 1000


def measure(name, gate):
    observed, added = gate.requires_approval(refund), []
    for number in range(CALLS):
        added.append(milliseconds(observed, number) - milliseconds(refund, number))
        time.sleep(PAUSE)
    first, rest = added[0], added[1:]
    print(
        f"{name}: median {median(rest):.2f} ms, mean {mean(rest):.2f} ms, "
        f"p99 {quantiles(rest, n=100)[-1]:.2f} ms; the first call {first:.0f} ms"
    )


def main():
    with harness.site(harness.options(__doc__).postgres) as site:
        site.populate(policy=POLICY).start()
        measure("Server up", gate := Gate(site.url, site.keys["support-bot"], observe=True))
        assert gate.observer.flush(60)
        assert gate.observer.dropped == 0
    measure("Server down", Gate(f"http://127.0.0.1:{free_port()}", "key", observe=True))


if __name__ == "__main__":
    main()
