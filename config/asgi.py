"""Long polls wait on the event loop. Everything else is ordinary Django, on a small thread pool."""

import asyncio
import signal
import threading
from collections.abc import Callable
from types import FrameType

from django.conf import settings
from django.core.wsgi import get_wsgi_application

from config import memory
from core.api.admission import Admission
from core.api.asgi import PROBES, App, Receive, Scope, Send, WholeBodies
from core.api.longpoll import LongPolls
from core.api.lookups import Lookups
from core.api.threads import Threads
from core.wakeups import hub

STOPS = ("/api/v1/stops", "/admin/reviews/stop/")

memory.collect_less_often()
wsgi = get_wsgi_application()
django = Threads(wsgi, count=settings.SECONDKEY_WEB_THREADS)
# Two more than it has threads, so that a thread that comes free finds a request ready.
ordinary = LongPolls(Lookups(Admission(django, size=settings.SECONDKEY_WEB_THREADS + 2)))
# These have threads of their own, so that they get through whatever the others are doing.
probes = Admission(Threads(wsgi, count=1), size=2, answer_seconds=3)
stop_switch = Admission(Threads(wsgi, count=2), size=2)
slack_clicks = Admission(Threads(wsgi, count=4), size=4)  # Slack waits only three seconds.


async def _route(scope: Scope, receive: Receive, send: Send) -> None:
    path = scope["path"]
    if path.startswith("/mcp/"):
        # Imported here, since it needs Django to be set up, and many servers have no gateway.
        from gateway.endpoint import application as gateway

        return await gateway(scope, receive, send)
    if path.startswith("/slack/"):
        return await slack_clicks(scope, receive, send)
    app: App = probes if path.startswith(PROBES) else stop_switch if path.startswith(STOPS) else ordinary
    return await app(scope, receive, send)


http = WholeBodies(_route)


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "lifespan":
        await _lifespan(receive, send)
    else:
        if settings.SECURE_SSL_REDIRECT and (b"x-forwarded-proto", b"http") not in scope["headers"]:
            scope["scheme"] = "https"  # TLS ends at a proxy. Redirecting unless it says so would loop.
        await http(scope, receive, send)


async def _lifespan(receive: Receive, send: Send) -> None:
    from config import background  # It needs Django to be set up.

    await receive()
    hub.start(django.executor)
    _end_long_polls_on(signal.SIGINT, signal.SIGTERM)
    embedded = None if settings.SECONDKEY_BROKER_URL else await asyncio.to_thread(background.Embedded)
    stop_listening = _listen_to_slack()
    await send({"type": "lifespan.startup.complete"})
    await receive()
    if stop_listening:
        await asyncio.to_thread(stop_listening)
    if embedded:
        await asyncio.to_thread(embedded.stop)
    await send({"type": "lifespan.shutdown.complete"})


def _listen_to_slack() -> Callable[[], None] | None:
    if not (settings.SECONDKEY_SLACK_BOT_TOKEN and settings.SECONDKEY_SLACK_APP_TOKEN):
        return None
    from slack_app.socket_mode import Listener  # It imports slack-sdk.

    return Listener().stop


def _end_long_polls_on(*signals: signal.Signals) -> None:
    # The server waits for open requests before it announces a shutdown, and a long poll is one.
    if threading.current_thread() is not threading.main_thread():
        return
    handlers = {int(number): signal.getsignal(number) for number in signals}

    def handle(number: int, frame: FrameType | None) -> None:
        hub.close()
        if callable(handler := handlers[number]):
            handler(number, frame)

    for number in signals:
        signal.signal(number, handle)
