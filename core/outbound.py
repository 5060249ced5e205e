"""Every HTTP request that the server makes: limited in time and size, and never redirected."""

import ipaddress
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple

import requests
import urllib3
from django.conf import settings
from django.utils.http import parse_header_parameters
from requests_hardened import Config, HTTPSession
from requests_hardened.ip_filter import InvalidIPAddress
from standardwebhooks import Webhook
from urllib3.exceptions import ConnectTimeoutError, HTTPError, NewConnectionError

CONNECT_SECONDS = 10
PORTS = {"http": 80, "https": 443}


class CallError(Exception):
    """A call gave no result. The subclass says what is known of its effect."""


class Refused(CallError):
    """It did not happen, and the same call would fail again."""


class Busy(Refused):
    """The server said to try later. That is no proof that it did nothing, so only idempotent calls do."""


class NeverLeft(CallError):
    """It did not happen, and may work later."""


class Unclear(CallError):
    """It left, and may or may not have happened."""


class Reply(NamedTuple):
    status: int
    content_type: str
    body: bytes
    is_whole: bool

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
            raise Unclear(f"An earlier attempt may still be running. {detail}")
        if 300 <= self.status < 400:
            detail += " Redirects are not followed."
        if self.status in (408, 425, 429):
            raise Busy(detail)
        # A 302 or 303 is also how many servers say "done".
        raise (Unclear if self.status >= 500 or self.status in (302, 303) else Refused)(detail)


def send(
    method: str, url: str, *, headers: Mapping[str, str], body: bytes | None, timeout: float, trusted: bool
) -> Reply:
    """`trusted` says that an operator chose the host, which may then be private."""
    deadline = time.monotonic() + timeout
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
    allowed = trusted or _is_allowed(target)
    request.headers.setdefault("User-Agent", "Secondkey")
    config = Config(
        not allowed, ip_filter_allow_loopback_ips=False, never_redirect=True, default_timeout=None
    )
    with HTTPSession(config) as session:
        try:
            # Straight to the adapter, as a session would read a redirect's whole body and honour proxies.
            limits = (min(CONNECT_SECONDS, timeout / 2), timeout)
            with session.get_adapter(str(request.url)).send(request, stream=True, timeout=limits) as response:
                return _read(response, deadline)
        except InvalidIPAddress:
            raise _private(target.host) from None
        except (requests.RequestException, HTTPError, OSError) as error:
            raise _call_error(error, target.netloc) from None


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


def signature(secret: str, message_id: str, body: str) -> dict[str, str]:
    """The headers of a Standard Webhook."""
    now = datetime.now(UTC)
    signed = Webhook(secret).sign(message_id, now, body)
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": signed,
    }


def _read(response: requests.Response, deadline: float) -> Reply:
    limit, body = settings.SECONDKEY_MAX_BODY_BYTES, bytearray()
    while len(body) <= limit and (chunk := response.raw.read1(65536, decode_content=True)):
        if time.monotonic() > deadline:
            raise TimeoutError
        body += chunk
    return Reply(
        response.status_code, response.headers.get("Content-Type", ""), bytes(body), len(body) <= limit
    )


def _call_error(error: Exception, host: str | None) -> CallError:
    reason = getattr(error.args[0], "reason", None) if error.args else None
    unresolved = isinstance(error.__cause__, OSError) and error.args[:1] == ("Failed to resolve domain",)
    if unresolved or isinstance(reason, NewConnectionError | ConnectTimeoutError):
        return NeverLeft(f"Could not connect to {host}.")
    if "CERTIFICATE_VERIFY_FAILED" in str(reason):
        return Refused(f"The certificate of {host} could not be verified.")
    if "Timeout" in type(error).__name__:
        return Unclear(f"{host} did not answer in time.")
    return Unclear(f"The connection to {host} broke before the reply was complete.")
