"""How API requests share the threads. A stand-in for Django holds each until the test lets it go."""

import asyncio
import json
import threading

from core.api import threads
from core.api.admission import Admission
from core.api.asgi import replaying


class Held:
    def __init__(self):
        self.started, self.go = [], threading.Event()

    def __call__(self, environ, start_response):
        self.started.append(name := environ["PATH_INFO"].rpartition("/")[2])
        assert name == "quick" or self.go.wait(30)
        start_response("200 OK", [])
        yield b"{}"


async def ask(app, name):
    """The problem's code, or "ok"."""
    scope = {"path": f"/api/v1/{name}", "method": "POST", "query_string": b"", "http_version": "1.1"}
    sent = []

    async def send(message):
        sent.append(message)

    await app(scope, replaying(b"", then=asyncio.Event().wait), send)
    return json.loads(sent[1]["body"]).get("code", "ok")


def test_a_request_that_timed_out_keeps_its_place_until_its_thread_has_ended():
    async def scenario(django):
        app = Admission(threads.Threads(django, count=1), size=1, answer_seconds=0.2)
        answers = [await ask(app, "slow"), await ask(app, "quick")]
        django.go.set()
        app.answer_seconds = 30
        return [*answers, await ask(app, "quick")]

    assert asyncio.run(scenario(Held())) == ["timeout", "overloaded", "ok"]


def test_a_request_that_timed_out_before_it_had_a_thread_never_runs():
    async def scenario():
        app = Admission(threads.Threads(django, count=1), size=2, answer_seconds=0.2)
        answers = [await ask(app, "slow"), await ask(app, "behind"), await ask(app, "behind")]
        django.go.set()
        app.answer_seconds = 30
        return [*answers, await ask(app, "quick")]

    django = Held()

    assert asyncio.run(scenario()) == ["timeout", "timeout", "timeout", "ok"]
    assert django.started == ["slow", "quick"]


def test_slow_requests_do_not_use_up_the_turns_of_quick_ones():
    async def scenario(django):
        app = Admission(threads.Threads(django, count=6), size=8)
        slow = [asyncio.create_task(ask(app, "slow")) for _ in range(threads.QUICK_AT_ONCE + 2)]
        quick = await asyncio.create_task(ask(app, "quick"))
        assert not any(each.done() for each in slow)
        django.go.set()
        return {quick, *await asyncio.gather(*slow)}

    assert asyncio.run(scenario(Held())) == {"ok"}
