import re
from collections.abc import Iterator
from email.message import Message
from functools import partial
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from django.conf import settings

from attachments import services as attachments
from core import exactjson, media, outbound, placeholders, schemas
from core.display import SECRET_NAME, as_text
from core.errors import Fault, Invalid
from core.variables import ENV_PREFIX, resolve
from tools.runners.base import Invocation
from tools.runners.replies import Binary, content_of, is_binary
from tools.secrets import MASK
from workflows.language.graph import Graph, Spec
from workflows.steps import acting, gate
from workflows.steps.base import Act, Known, Values, within_limits

METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"]
ORIGIN = re.compile(r"https?://[^/?#\\{]+(?=[/?#]|\Z)", re.IGNORECASE)
JSON_TEXT = re.compile(r'\s*(\{\s*"|\[\s*["{])')
REQUEST: dict[str, Any] = {
    "method": {"enum": METHODS + [method.lower() for method in METHODS]},
    "url": {"type": "string"},
    "headers": {"type": "object", "additionalProperties": {"type": ["string", "number"]}},
    "body": {"description": "Text is sent as it is, and anything else as JSON."},
}


class HttpStep(acting.ActingStep):
    properties = acting.PROPERTIES | REQUEST
    required = ["url"]
    templated = ["url", "headers", "body", *gate.TEMPLATED]
    calls_something_registered = False

    def check(self, spec: Spec, graph: Graph, known: Known) -> Iterator[Fault]:
        yield from super().check(spec, graph, known)
        if not spec.get("url", "{{").lower().startswith(("http://", "https://", "{{")):
            yield Fault("url", "Not an HTTP URL.", "Start it with https://.")
        if isinstance(body := spec.get("body"), str) and "{{" in body and JSON_TEXT.match(body):
            yield Fault(
                "body", "Values pasted into JSON text could break out of it.", "Write it as an object."
            )

        for name, value in _credentials(spec).items():
            if value.startswith(ENV_PREFIX) and not known.environment:
                yield Fault(
                    f"headers.{name}", "Only the configuration file can use env:.", "Save it from there."
                )
            elif "url" in spec and not _origin(spec["url"]):
                yield Fault(
                    f"headers.{name}", "This credential could go to any host.", "Write the host into url."
                )

    def takes_feedback(self, spec: Spec) -> bool:
        return isinstance(spec.get("body"), dict)

    def describe(self, spec: Spec) -> str:
        return f"sends {_method(spec)} to {_origin(spec['url']) or 'a URL from the run'}"

    def tool(self, spec: Spec) -> str:
        return "http"

    def target_name(self, spec: Spec, input: dict[str, Any]) -> str:
        return f"http {exactjson.digest(_origin(input['url']))[:16]}"

    def only_reads(self, spec: Spec) -> bool:
        return _method(spec) in ("GET", "HEAD")

    def begin(self, spec: Spec, values: Values) -> Act:
        request: dict[str, Any] = {"method": _method(spec), "url": _url(spec["url"], values)}
        request |= {key: placeholders.render(spec[key], values) for key in ("headers", "body") if key in spec}
        if credentials := _credentials(spec):
            # Reviewers and the run's starter see the input, so credentials are added only on sending.
            request["headers"] |= dict.fromkeys(credentials, MASK)
        return Act(within_limits(request))

    def with_feedback(self, input: dict[str, Any], feedback: str) -> dict[str, Any]:
        body = input.get("body")
        return input | {"body": body | {"feedback": feedback}} if isinstance(body, dict) else input

    def check_input(self, spec: Spec, input: dict[str, Any]) -> None:
        shape = {"required": ["method", "url"], "additionalProperties": False, "properties": REQUEST}
        if faults := schemas.faults(input, shape):
            raise Invalid.listing(faults)
        if _credentials(spec) and (_method(input), _origin(input["url"])) != (
            _method(spec),
            _origin(spec["url"]),
        ):
            raise Invalid.at(
                "url", "This request carries a credential, so its method and host cannot be edited."
            )

    def target(self, spec: Spec, input: dict[str, Any], *, trusted: bool) -> acting.Target:
        # A host that came from the run, or from a reviewer's edit, is not the operator's choice.
        as_written = _origin(spec["url"]) and _origin(spec["url"]) == _origin(input["url"])
        send = partial(_send, credentials=_credentials(spec), trusted=trusted and bool(as_written))
        return acting.Target(send, idempotent=self.only_reads(input))


def _method(request: dict[str, Any]) -> str:
    return request.get("method", "POST" if "body" in request else "GET").upper()


def _credentials(spec: Spec) -> dict[str, str]:
    fixed = {name: value for name, value in spec.get("headers", {}).items() if "{{" not in str(value)}
    return {
        name: str(value)
        for name, value in fixed.items()
        if SECRET_NAME.search(name) or "key" in name.lower() or str(value).startswith(ENV_PREFIX)
    }


def _origin(url: str) -> str | None:
    return match[0] if (match := ORIGIN.match(url)) else None


def _url(template: str, values: Values) -> str:
    """Fill in a URL.

    Each value is escaped so that it stays one segment or parameter, unless it begins the URL.
    """
    url = ""
    for piece in placeholders.split(template):
        if isinstance(piece, str):
            url += piece
            continue
        text = exactjson.storable(as_text(piece.look_up(values)))
        if text in (".", "..") and "?" not in url:
            raise Invalid(f'{piece} is "{text}", which would change the path of the URL.')
        url += quote(text, safe="" if re.search(r"://.*[/?#]", url) else ":") if url else text
        placeholders.check_size(len(url))
    return url


def _send(call: Invocation, *, credentials: dict[str, str], trusted: bool) -> Any:
    headers, body = {"idempotency-key": call.key}, call.input.get("body")
    if body is not None:
        headers["content-type"] = "text/plain; charset=utf-8" if isinstance(body, str) else "application/json"
        body = as_text(body).encode(errors="backslashreplace")
    headers |= {name.lower(): as_text(value) for name, value in call.input.get("headers", {}).items()}
    headers |= {name.lower(): resolve(value) for name, value in credentials.items()}
    headers = {name.title(): value for name, value in headers.items()}
    method, url = _method(call.input), call.input["url"]
    limit = max(settings.SECONDKEY_MAX_BODY_BYTES, settings.SECONDKEY_MAX_ATTACHMENT_BYTES)
    reply = outbound.send(
        method, url, headers=headers, body=body, timeout=call.timeout, trusted=trusted, limit=limit
    )
    reply.check(maybe_ran=call.maybe_ran)
    fits = len(reply.body) <= settings.SECONDKEY_MAX_BODY_BYTES
    if not _is_file(reply):
        return _result(reply._replace(is_whole=fits))
    file = attachments.measure(_file_name(reply, url), reply.body)
    result = _result(reply) if fits else {"status_code": reply.status, "content_type": reply.content_type}
    return acting.WithFile(result | {"attachment": file.attachment.described()}, file)


def _is_file(reply: outbound.Reply) -> bool:
    if not reply.is_whole or len(reply.body) > settings.SECONDKEY_MAX_ATTACHMENT_BYTES:
        return False
    # A PDF can be all ASCII, and so also pass for text.
    return media.can_be_shown(media.type_of(reply.body)) or is_binary(reply)


def _file_name(reply: outbound.Reply, url: str) -> str:
    header = Message()
    header["Content-Disposition"] = reply.headers.get("Content-Disposition", "")
    name = header.get_filename() or unquote(urlsplit(url).path)
    return exactjson.storable(name.rpartition("/")[2])[-255:].strip() or "file"


def _result(reply: outbound.Reply) -> dict[str, Any]:
    content = content_of(reply)
    if isinstance(content, Binary):
        # With no "body", a later step that expects text fails and names the cause.
        return {"status_code": reply.status, **content.as_result()}
    return {**(content if isinstance(content, dict) else {}), "status_code": reply.status, "body": content}
