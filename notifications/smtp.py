"""Django's SMTP backend, with a deadline on each phase in place of a timeout on each read."""

import smtplib
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from django.core.mail.backends import smtp

from core import connecting
from core.deadlines import Deadline

OPEN_SECONDS = 15  # To connect, be greeted, start TLS and log in.
QUIT_SECONDS = 2


class Unconfirmed(smtplib.SMTPException):
    """The whole message was sent, and the server neither accepted nor refused it."""


class EmailBackend(smtp.EmailBackend):
    """`timeout` is for one message, up to the server's confirmation. `hurry` is as for a Deadline."""

    def __init__(self, *, hurry: threading.Event | None = None, **options: Any) -> None:
        super().__init__(**options)
        self._hurry, self._cleanup = hurry, ExitStack()
        self.refused: list[str] = []  # Addresses that the server refused while it took the message.

    @property
    def connection_class(self) -> Any:
        return partial(_Client, backend=self)

    @property
    def ssl_context(self) -> ssl.SSLContext:
        return connecting.tls_context()

    def open(self) -> bool | None:
        if self.connection:
            return False
        seconds = min(OPEN_SECONDS, (self.timeout or OPEN_SECONDS) * 0.9)
        self.deadline = self._cleanup.enter_context(Deadline(seconds, hurry=self._hurry))
        try:
            with self.naming_timeouts():
                is_new = super().open()
                self.deadline.remaining()  # To smtplib, a greeting that was cut looks whole.
        except Exception:
            self.close()
            raise
        return is_new

    def close(self) -> None:
        # A fault in saying goodbye must not make a delivered message look failed.
        with self._cleanup, suppress(OSError):
            if hasattr(self, "deadline"):
                self.deadline.restart(QUIT_SECONDS)
            super().close()

    @contextmanager
    def naming_timeouts(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if self.deadline.has_passed and not isinstance(error, Unconfirmed):
                raise TimeoutError("The mail server did not answer in time.") from error
            raise


class _Client(smtplib.SMTP):
    def __init__(self, host: str, port: int, *, backend: EmailBackend, local_hostname: str, **_: Any) -> None:
        self.backend, self._has_sent_message = backend, False
        super().__init__(host, port, local_hostname)

    def _get_socket(self, host: str, port: int, timeout: object) -> socket.socket:
        connection = self.backend.deadline.connect(host, port)
        if self.backend.use_ssl:
            return self.backend.ssl_context.wrap_socket(connection, server_hostname=host)
        return connection

    def send(self, s: Any) -> None:
        super().send(s)
        self._has_sent_message |= isinstance(s, bytes) and s.endswith(b"\r\n.\r\n")

    def sendmail(self, *details: Any, **options: Any) -> dict[str, tuple[int, bytes]]:
        self._has_sent_message = False
        self.backend.deadline.restart(self.backend.timeout or OPEN_SECONDS)
        with self.backend.naming_timeouts():
            try:
                refused = super().sendmail(*details, **options)
            except OSError as error:
                is_refusal = isinstance(error, smtplib.SMTPDataError) and 400 <= error.smtp_code < 600
                if self._has_sent_message and not is_refusal:
                    raise Unconfirmed("The mail server got the message, and did not confirm it.") from error
                raise
        self.backend.refused += refused
        return refused
