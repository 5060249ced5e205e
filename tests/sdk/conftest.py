import asyncio
import functools
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from secondkey import Gate
from tests.support.waiting import until


class Scene:
    """Runs a gated function, sync or async, on a thread while the test plays the reviewer."""

    def __init__(self, site, is_async, pool):
        self.site, self.is_async, self.pool = site, is_async, pool
        self.agent, self.rita = site["support-bot"], site["rita"]
        self.run_id = secrets.token_hex()

    def start(self, function, *args, gate=None, options=None, **kwargs):
        gate = Gate(**{"url": self.site.url, "key": self.agent.key, "wait": 60} | (gate or {}))

        @functools.wraps(function)
        async def as_async(*args, **kwargs):
            return function(*args, **kwargs)

        gated = gate.requires_approval(run_id=self.run_id, **options or {})(
            as_async if self.is_async else function
        )
        if self.is_async:
            return self.pool.submit(asyncio.run, gated(*args, **kwargs))
        return self.pool.submit(gated, *args, **kwargs)

    def reviews(self):
        return self.agent.read(f"reviews?run_id={self.run_id}")["results"]

    def review(self):
        return until(self.reviews)[0]


@pytest.fixture(params=["sync", "async"])
def scene_on(request):
    with ThreadPoolExecutor() as pool:
        yield lambda site: Scene(site, request.param == "async", pool)


@pytest.fixture
def scene(scene_on, shared_site):
    return scene_on(shared_site)


@pytest.fixture
def ledger():
    return []


@pytest.fixture
def refund(ledger):
    def refund(order_id, amount, currency="EUR"):
        ledger.append((order_id, amount, currency))
        return {"receipt": len(ledger)}

    return refund
