"""Celery's settings from BROKER_URL. By default, Celery does not verify the broker's TLS certificate."""

import ssl
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from django.core.exceptions import ImproperlyConfigured

CERT_REQS = {"required": ssl.CERT_REQUIRED, "optional": ssl.CERT_OPTIONAL, "none": ssl.CERT_NONE}
FILES = ["ssl_ca_certs", "ssl_certfile", "ssl_keyfile"]


def split_tls(url: str) -> tuple[str, dict[str, Any] | None]:
    """The URL without its `ssl` parameters, which would replace ours, and the value of `broker_use_ssl`."""
    parts = urlsplit(url)
    query = dict(parse_qsl(parts.query))
    given = {name: query.pop(name) for name in list(query) if name.partition("_")[0] == "ssl"}
    if not given and parts.scheme not in ("rediss", "amqps"):
        return url, None
    given.pop("ssl", None)
    files = {name: given[name] for name in FILES if name in given}
    for name, file in files.items():
        if not Path(file).is_file():
            raise ImproperlyConfigured(f"BROKER_URL: {name} names {file}, which is not a file.")
    cert_reqs = CERT_REQS.get(given.get("ssl_cert_reqs", "required").lower().removeprefix("cert_"))
    if cert_reqs is None:
        raise ImproperlyConfigured("BROKER_URL: ssl_cert_reqs must be required or none.")
    check_name = cert_reqs != ssl.CERT_NONE and given.get("ssl_check_hostname", "").lower() != "false"
    options: dict[str, Any]
    if parts.scheme.startswith("redis"):
        options = {**given, "ssl_cert_reqs": cert_reqs, "ssl_check_hostname": check_name}
    else:
        options = {name.removeprefix("ssl_"): file for name, file in files.items()}
        options |= {"cert_reqs": cert_reqs, **({"server_hostname": parts.hostname} if check_name else {})}
    return url.partition("?")[0] + (f"?{urlencode(query)}" if query else ""), options
