"""Opening a connection to an outside service: the address check, the egress proxy, and TLS."""

import http.client
import os
import socket
import ssl
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import requests
from django.conf import settings
from requests_hardened.ip_filter import filter_host
from urllib3.util import make_headers

from core.deadlines import Deadline

CA_VARIABLES = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"]


class ProxyError(OSError):
    """The egress proxy could not be reached, or opened no tunnel."""


def connect(host: str, port: int, *, tls: bool, public_only: bool, deadline: Deadline) -> socket.socket:
    address = host
    if public_only:
        # We go on with the address that was checked, so a second lookup cannot give another.
        address = deadline.wait_for(lambda: filter_host(host, port, allow_loopback=False)).strip("[]")
    open_to = _tunnel if uses_proxy(host, port) else Deadline.connect
    connection = open_to(deadline, address, port)
    return tls_context().wrap_socket(connection, server_hostname=host.rstrip(".")) if tls else connection


def tls_context() -> ssl.SSLContext:
    """Trusts the public authorities, the system's, and those that the usual variables name."""
    return _tls_context(*filter(None, map(os.environ.get, CA_VARIABLES)))


def unreadable_ca_variables() -> list[str]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return [name for name in CA_VARIABLES if os.environ.get(name) and not _trust(context, os.environ[name])]


@cache
def _tls_context(*bundles: str) -> ssl.SSLContext:
    context = ssl.create_default_context()
    for bundle in {requests.utils.DEFAULT_CA_BUNDLE_PATH, *bundles}:
        _trust(context, bundle)
    return context


def _trust(context: ssl.SSLContext, bundle: str) -> bool:
    """Load a CA bundle, and return whether that worked.

    A bad path may be meant for another program, so it must not stop every call. The doctor reports it.
    """
    try:
        context.load_verify_locations(*((None, bundle) if Path(bundle).is_dir() else (bundle, None)))
    except OSError:
        return False
    return True


def uses_proxy(host: str, port: int) -> bool:
    return bool(settings.SECONDKEY_OUTBOUND_PROXY) and not requests.utils.should_bypass_proxies(
        f"http://{_authority(host, port)}", no_proxy=None
    )


def _tunnel(deadline: Deadline, address: str, port: int) -> socket.socket:
    proxy, target = urlsplit(settings.SECONDKEY_OUTBOUND_PROXY), _authority(address, port)
    login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}" if proxy.username else None
    client = http.client.HTTPConnection(str(proxy.hostname), proxy.port or 80)
    try:
        client.sock = connection = deadline.connect(client.host, client.port)
        client.request("CONNECT", target, headers={"Host": target, **make_headers(proxy_basic_auth=login)})
        # Not getresponse(), which closes the socket after a reply that has no length.
        with http.client.HTTPResponse(connection, method="CONNECT") as reply:
            reply.begin()
    except (OSError, http.client.HTTPException) as error:
        client.close()
        raise ProxyError("The proxy in SECONDKEY_OUTBOUND_PROXY did not answer.") from error
    if not 200 <= reply.status < 300:
        client.close()
        raise ProxyError(f"The proxy in SECONDKEY_OUTBOUND_PROXY answered HTTP {reply.status}.")
    return connection


def _authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
