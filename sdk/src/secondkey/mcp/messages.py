"""JSON-RPC as both generations of MCP use it: with a handshake, or with the version in each request."""

import json
from decimal import Decimal
from typing import Any

import simplejson

from secondkey import values

Message = dict[str, Any]

VERSION = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
CLIENT = "io.modelcontextprotocol/clientInfo"

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
# These say that the server did not begin. After any other error, it may have.
NOT_BEGUN = (PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS, -32020, -32021, -32022, -32042)


def parse(line: bytes | str) -> Any:
    """Raises ValueError for what two parsers could read differently."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(members := dict(pairs)) != len(pairs):
            raise ValueError("A key appears twice.")
        return members

    def refuse(name: str) -> None:
        raise ValueError(f"{name} is not JSON.")

    try:
        return json.loads(line, parse_float=Decimal, object_pairs_hook=unique, parse_constant=refuse)
    except RecursionError:
        raise ValueError("It is nested too deeply.") from None


def read_reply(line: bytes | str) -> Any:
    """As leniently as the client would: the tool has run, and its answer must get through."""
    try:
        return json.loads(line, parse_float=Decimal, parse_constant=simplejson.RawJSON)
    except (ArithmeticError, RecursionError):
        raise ValueError("It is nested too deeply, or a number is out of range.") from None


def encode(message: Message) -> bytes:
    return values.dumps(message).encode() + b"\n"


def params_of(message: Message) -> Message:
    return object_in(message, "params")


def meta_of(message: Message) -> Message:
    return object_in(params_of(message), "_meta")


def is_stateless(request: Message) -> bool:
    return VERSION in meta_of(request)


def request(id: Any, method: str, params: Message) -> Message:
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def notification(method: str, **params: Any) -> Message:
    return {"jsonrpc": "2.0", "method": method, "params": params}


def error(id: Any, code: int, text: str) -> Message:
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": text}}


def text_result(text: str, *, is_error: bool = True) -> Message:
    """A refusal must be an error: a client checks any other result against the tool's outputSchema."""
    return {"result": {"content": [{"type": "text", "text": text}], "isError": is_error}}


def object_in(holder: Message, key: str) -> Message:
    return holder[key] if isinstance(holder.get(key), dict) else {}
