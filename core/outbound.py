"""Every HTTP request that the server makes: limited in time and size, and never redirected."""

import ipaddress
import ssl
import threading
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from datetime import UTC, datetime
from email.utils import mktime_tz, parsedate_tz
from http.client import HTTPException
from typing import NamedTuple

import requests
import urllib3
from django.conf import settings
from django.utils.http import parse_header_parameters
from requests_hardened.ip_filter import InvalidIPAddress
from standardwebhooks import Webhook
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import HTTPError

from core import connecting, tracing
from core.deadlines import Deadline

CONNECT_SECONDS = 10
MAX_RETRY_AFTER_SECONDS = 3600
PORTS = {"http": 80, "https": 443}


class CallError(Exception):
    """A call gave no result. The subclass says what is known of its effect."""

    def __init__(self, message: str = "", *, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after  # The seconds that the server asked us to wait.


class Refused(CallError):
    """The call had no effect, and would fail again."""


class Busy(Refused):
    """The server said to try later. It may still have acted, so only an idempotent call is retried."""


class NeverLeft(CallError):
    """The request was never sent, and may work later."""


class Unclear(CallError):
    """The request was sent, and may or may not have had an effect."""


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes
    is_whole: bool

    @property
    def content_type(self) -> str:
        return self.headers.get("Content-Type", "")

    @property
    def retry_after(self) -> float:
        """In seconds, from a number or a date. 0 if the server named neither."""
        given, seconds = self.headers.get("Retry-After", "").strip(), 0.0
        with suppress(ValueError, OverflowError):
            if date := parsedate_tz(given):
                seconds = mktime_tz(date) - time.time()
            else:
                # Some model servers give only milliseconds.
                seconds = float(given) if given else float(self.headers.get("Retry-After-Ms", "")) / 1000
        return min(seconds, MAX_RETRY_AFTER_SECONDS) if seconds > 0 else 0

    @property
    def text(self) -> str:
        """Raises ValueError or LookupError if the body is not text in the declared charset."""
        _, parameters = parse_header_parameters(self.content_type)
        return self.body.decode(parameters.get("charset", "utf-8"))

    def beginning(self, size: int) -> str:
        return self.body[:size].decode(errors="backslashreplace")

    def check(self, *, maybe_ran: bool = False) -> "Reply":
        """Raise a CallError unless it is a 2xx. `maybe_ran` says that an earlier attempt was unclear."""
        if 200 <= self.status < 300:
            return self
        said = " ".join(self.beginning(300).split())
        detail = f"The reply was HTTP {self.status}" + (f": {said}" if said else ".")
        if self.status == 409 and maybe_ran:
            # This is how a server says that it is still working on a request with this Idempotency-Key.
            raise Unclear(f"An earlier attempt may still be running. {detail}", retry_after=self.retry_after)
        if 300 <= self.status < 400:
            detail += " Redirects are not followed."
        if self.status in (408, 425, 429):
            raise Busy(detail, retry_after=self.retry_after)
        # A 302 or 303 is also how many servers say "done".
        kind = Unclear if self.status >= 500 or self.status in (302, 303) else Refused
        raise kind(detail, retry_after=self.retry_after)


def send(
    method: str,
    url: str,
    *,
    headers: Mapping[str, str],
    body: bytes | None,
    timeout: float,
    trusted: bool,
    hurry: threading.Event | None = None,
    limit: int | None = None,
) -> Reply:
    """`timeout` is for the whole exchange, and `hurry` is as for a Deadline.

    `trusted` says that an operator chose the host, which may then be private. `limit` is the most bytes of
    the reply to read, by default as many as a request may have.
    """
    end = time.monotonic() + timeout
    try:
        request = requests.Request(method, url, headers=dict(headers), data=body).prepare()
        target = urllib3.util.parse_url(request.url or "")
        for name, value in headers.items():
            name.encode("ascii"), value.encode("latin-1")
    except (requests.RequestException, ValueError) as error:
        # The error's own text would quote the header, which may be a credential.
        raise Refused(f"The URL or a header is not valid ({type(error).__name__}).") from None
    if target.scheme not in PORTS or not target.host:
        raise Refused("The URL must start with http:// or https://.")
    request.headers.setdefault("User-Agent", "Secondkey")
    if traceparent := tracing.current():
        request.headers.setdefault(tracing.HEADER, traceparent)
    public_only = not (trusted or _is_allowed(target))
    if public_only:
        # A Host header could reach another site at the address that was checked.
        request.headers.pop("Host", None)
    with (
        Deadline(min(CONNECT_SECONDS, timeout / 2), hurry=hurry) as deadline,
        closing(_connect(target, deadline, public_only=public_only)) as connection,
    ):
        deadline.restart(end - time.monotonic())
        try:
            reply = _exchange(connection, request, limit or settings.SECONDKEY_MAX_BODY_BYTES)
            deadline.remaining()  # A reply with no declared length looks whole when it is cut.
        except (HTTPException, HTTPError, OSError):
            if deadline.has_passed:
                raise Unclear(f"{target.netloc} did not answer in time.") from None
            raise Unclear(f"The connection to {target.netloc} broke before the reply was complete.") from None
    return reply


def _connect(target: urllib3.util.Url, deadline: Deadline, *, public_only: bool) -> HTTPConnection:
    """None of the request is sent here, so no failure is unclear."""
    host, tls = str(target.host).strip("[]"), target.scheme == "https"
    port = target.port or PORTS[str(target.scheme)]
    connection = (HTTPSConnection if tls else HTTPConnection)(host, port, timeout=None)
    try:
        connection.sock = connecting.connect(host, port, tls=tls, public_only=public_only, deadline=deadline)
        deadline.remaining()  # A proxy's answer that was cut looks whole.
    except InvalidIPAddress:
        raise _private(host) from None
    except ssl.SSLCertVerificationError as error:
        raise Refused(
            f"The certificate of {target.netloc} could not be verified ({error.verify_message})."
        ) from None
    except connecting.ProxyError as error:
        raise NeverLeft(f"Could not connect to {target.netloc}. {error}") from None
    except UnicodeError:
        raise Refused("The URL's host is not a valid name.") from None
    except OSError:
        raise NeverLeft(f"Could not connect to {target.netloc}.") from None
    return connection


def _exchange(connection: HTTPConnection, request: requests.PreparedRequest, limit: int) -> Reply:
    # A server may answer and hang up before it has read the whole request.
    with suppress(BrokenPipeError, ConnectionResetError):
        connection.request(
            str(request.method), request.path_url, request.body, request.headers, preload_content=False
        )
    body = bytearray()
    with connection.getresponse() as response:
        while len(body) <= limit and (chunk := response.read1(65536, decode_content=True)):
            body += chunk
    return Reply(response.status, response.headers, bytes(body), len(body) <= limit)


def address_of(url: str) -> tuple[str, int] | None:
    """The host and port that `send` would connect to. It is parsed the same way, so the two cannot differ."""
    try:
        target = urllib3.util.parse_url(requests.Request("GET", url).prepare().url or "")
    except (requests.RequestException, ValueError):
        return None
    if target.scheme not in PORTS or not target.host:
        return None
    return target.host, target.port or PORTS[target.scheme]


def check_untrusted(url: str) -> None:
    """Check a URL without a DNS lookup. `send` checks the address that it connects to."""
    try:
        target = urllib3.util.parse_url(url)
    except ValueError:
        target = urllib3.util.Url()
    host = (target.host or "").strip("[]")
    if target.scheme not in PORTS or not host:
        raise Refused("Expected a URL that starts with http:// or https://.")
    try:
        is_private = not ipaddress.ip_address(host).is_global
    except ValueError:
        is_private = host == "localhost"
    if is_private and not _is_allowed(target):
        raise _private(host)


def _is_allowed(target: urllib3.util.Url) -> bool:
    return bool({(target.host or "").strip("[]"), target.netloc} & set(settings.SECONDKEY_OUTBOUND_ALLOW))


def _private(host: str) -> Refused:
    return Refused(f"{host} is a private address, and not in SECONDKEY_OUTBOUND_ALLOW.")


def signature(secret: str, message_id: str, body: str, *, previous_secret: str = "") -> dict[str, str]:
    """The headers of a Standard Webhook. A receiver accepts it if either signature is right."""
    now = datetime.now(UTC)
    signatures = [Webhook(each).sign(message_id, now, body) for each in (secret, previous_secret) if each]
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(signatures),
    }
