"""A language model behind an OpenAI-compatible chat completions endpoint."""

import re
import time
from typing import Any
from urllib.parse import parse_qs, urlsplit

from rest_framework import serializers

from core import exactjson, outbound, placeholders, schemas
from core.display import as_text
from core.errors import Invalid
from core.validation import JSONSchema, Strict, Text
from core.variables import resolve
from tools.runners.base import Invocation, Url
from tools.runners.replies import content_of

PATH = "/chat/completions"
ROUNDS = 2
# Values of finish_reason. Servers differ in their word for a whole answer, so the other cases are listed.
CUT_OFF = ("length", "model_length", "max_tokens", "content_filter")
INTERRUPTED = ("error", "abort", "insufficient_system_resource")
FENCE = re.compile(r"\s*```(?:json)?(.*)```\s*", re.DOTALL)


class Settings(Strict):
    model = Text()
    base_url = Url(default="https://api.openai.com/v1")
    api_key = Text(required=False)
    prompt = Text()
    output_schema = JSONSchema(required=False)

    def validate_prompt(self, prompt: str) -> str:
        try:
            placeholders.split(prompt)
        except Invalid as error:
            raise serializers.ValidationError(error.detail) from None
        return prompt


def run(settings: dict[str, Any], call: Invocation) -> Any:
    try:
        prompt = as_text(placeholders.render(settings["prompt"], {"input": call.input} | call.input))
    except Invalid as error:
        raise outbound.Refused(f"In the prompt: {error.detail}") from None
    schema = settings.get("output_schema")
    if schema:
        prompt += f"\n\nAnswer with only JSON that fits this JSON Schema:\n{exactjson.dumps(schema)}"
    messages = [
        {"role": "system", "content": prompt},
        {"role": "user", "content": exactjson.dumps(call.input)},
    ]
    end = time.monotonic() + call.timeout
    for _ in range(ROUNDS):
        answer = _ask(settings, messages, end)
        if not schema:
            return {"text": answer}
        try:
            return _checked(answer, schema)
        except Invalid as error:
            complaint = error.detail
        messages += [
            {"role": "assistant", "content": answer},
            {"role": "user", "content": f"That does not fit the schema. {complaint} Answer again."},
        ]
    raise outbound.Refused(f"The model's answer does not fit output_schema. {complaint}")


def _checked(answer: str, schema: Any) -> Any:
    fenced = FENCE.fullmatch(answer)
    value = exactjson.parse(fenced[1] if fenced else answer)
    if faults := schemas.faults(value, schema):
        raise Invalid.listing(faults)
    return value


def _endpoint(settings: dict[str, Any]) -> tuple[str, dict[str, str]]:
    """The URL and the headers. An Azure base URL has a query, which must stay after the path."""
    try:
        base = urlsplit(resolve(settings["base_url"]))
    except ValueError:
        raise outbound.Refused("base_url is not a valid URL.") from None
    path = base.path.rstrip("/").removesuffix(PATH) + PATH
    headers = {"Content-Type": "application/json"}
    if settings.get("api_key"):
        key = resolve(settings["api_key"])
        headers["Authorization"] = f"Bearer {key}"
        if "api-version" in parse_qs(base.query):
            headers["api-key"] = key  # Where Azure's versioned API looks for a key.
    return base._replace(path=path).geturl(), headers


def _ask(settings: dict[str, Any], messages: list[dict[str, str]], end: float) -> str:
    """All requests of one call share its time limit, which is up at `end`."""
    url, headers = _endpoint(settings)

    def post(**options: Any) -> outbound.Reply:
        body = exactjson.dumps({"model": settings["model"], "messages": messages, **options}).encode()
        return outbound.send(
            "POST", url, headers=headers, body=body, timeout=end - time.monotonic(), trusted=True
        )

    if schema := settings.get("output_schema"):
        reply = post(
            response_format={"type": "json_schema", "json_schema": {"name": "output", "schema": schema}}
        )
    # Not every server knows response_format. The prompt holds the schema too.
    if not schema or reply.status in (400, 422):
        reply = post()
    match content_of(reply.check()):
        case {"choices": [dict(choice), *_]}:
            return _answer_in(choice)
    raise outbound.Unclear(f"The model's server sent no choices: {reply.beginning(300)}")


def _answer_in(choice: dict[str, Any]) -> str:
    reason = choice.get("finish_reason")
    match choice.get("message"):
        case {"refusal": str(refusal)} if refusal:
            raise outbound.Refused(f"The model refused: {refusal}")
        case _ if reason in CUT_OFF:
            raise outbound.Refused(f"The model's answer was cut off (finish_reason: {reason}).")
        case _ if reason in INTERRUPTED:
            raise outbound.Unclear(f"The model's server stopped in mid-answer (finish_reason: {reason}).")
        case {"content": str(answer)}:
            return answer
    raise outbound.Refused(f"The model's answer has no text (finish_reason: {reason}).")
