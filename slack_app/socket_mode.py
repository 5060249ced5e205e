"""Clicks over Socket Mode: a connection that the web process opens to Slack, so it needs no public URL."""

import json
import logging
import threading
from typing import Any

from django.conf import settings
from django.db import connection
from slack_sdk.socket_mode import SocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.socket_mode.response import SocketModeResponse

from core.errors import Invalid
from slack_app import api, receiving

logger = logging.getLogger(__name__)

LONGEST_PAUSE_SECONDS = 60


class Listener:
    """slack-sdk reconnects by itself, once it has connected for the first time."""

    def __init__(self) -> None:
        web = api.client()
        self.client = SocketModeClient(settings.SECONDKEY_SLACK_APP_TOKEN, web_client=web, concurrency=4)
        self.client.proxy = web.proxy
        self.client.socket_mode_request_listeners.append(_acknowledge)
        self.client.on_message_listeners.append(self._hurry_if_ending)
        self._stopped = threading.Event()
        threading.Thread(target=self._connect, name="slack", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        self.client.close()

    def _hurry_if_ending(self, message: str) -> None:
        """slack-sdk reads a new connection only once its read of the old has timed out, which takes 3 s."""
        session = self.client.current_session
        if json.loads(message).get("type") == "disconnect" and session and (socket := session.sock):
            socket.settimeout(0.1)

    def _connect(self) -> None:
        pause = 0
        while not self._stopped.wait(pause):
            try:
                self.client.connect()
                return
            except Exception as error:
                logger.warning("Could not open Socket Mode, and will try again: %s", error)
                pause = min(2 * pause + 1, LONGEST_PAUSE_SECONDS)


def _acknowledge(client: Any, request: SocketModeRequest) -> None:
    """If the click cannot be stored, this raises, and Slack gets no acknowledgement."""
    try:
        answer = receiving.receive(request.payload) if request.type == "interactive" else None
    except Invalid:
        answer = None
    finally:
        connection.close()
    client.send_socket_mode_response(SocketModeResponse(request.envelope_id, answer))
