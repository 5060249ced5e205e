"""How a reply is recorded: `failed` means that it did not happen, and `succeeded` that it did."""

from base64 import b64decode
from itertools import chain, repeat

import pytest

from tests.policy.building import allow, refund
from tests.support.endpoint import Raw
from tests.workflows.building import agent_step, call, states

PDF = b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n"


def reply(body, content_type):
    return Raw(200, body, (("Content-Type", content_type),))


@pytest.fixture
def outcome(rules, agent, endpoint, background, clock):
    """Has the server make an allowed call, and gives the review's execution after the last attempt."""

    def run(answers, **tool):
        rules(allow(), tools=[{"name": "refund", "runs": endpoint.runs("pay")} | tool])
        endpoint.answers["pay"] = endpoint.answers["chat/completions"] = iter(answers)
        review = refund(agent, 5)
        for _ in range(5):
            background()
            clock.advance(seconds=10)
        return agent.get(review)["execution"]

    return run


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        (reply(b"OK", "text/plain"), "OK"),
        (reply(b"OK", "text/html; charset=utf-8"), "OK"),
        (Raw(201, b"Created", ()), "Created"),
        (reply("Payé".encode("latin-1"), "text/plain; charset=ISO-8859-1"), "Payé"),
        (reply(b"\x89PNG", "image/png"), {"content_type": "image/png", "body_base64": "iVBORw=="}),
    ],
)
def test_a_tool_that_answers_2xx_without_json_succeeded(outcome, endpoint, answer, result):
    execution = outcome([answer], idempotent=True)

    assert (execution["state"], execution["result"], len(endpoint.received)) == ("succeeded", result, 1)


@pytest.mark.parametrize(
    "answer", [reply(b"<!DOCTYPE html><h1>Sign in</h1>", "text/html"), Raw(200, b'{"pa')]
)
def test_a_web_page_or_broken_json_does_not_show_that_the_tool_ran(outcome, answer):
    assert outcome([answer])["state"] == "unknown"


@pytest.mark.parametrize(
    ("answers", "state", "calls"),
    [
        ([Raw(504), Raw(409), {"paid": 5}], "succeeded", 3),
        ([Raw(504), Raw(409), Raw(409), Raw(409)], "unknown", 4),
        ([Raw(409)], "failed", 1),
        ([Raw(429), Raw(409)], "failed", 2),
    ],
)
def test_a_409_means_still_running_only_after_an_unclear_attempt(outcome, endpoint, answers, state, calls):
    assert (outcome(answers, idempotent=True)["state"], len(endpoint.received)) == (state, calls)


@pytest.mark.parametrize("step", [call("worker"), agent_step("worker")], ids=["http", "agent"])
def test_a_step_asks_again_while_its_first_attempt_is_still_running(play, endpoint, step):
    step = step | {"idempotent": True, "retry": {"backoff_seconds": 0}}
    endpoint.answers["worker"] = chain([Raw(504), Raw(409), {"paid": 5}, Raw(504)], repeat(Raw(409)))

    assert play(step)()["output"]["paid"] == 5
    assert (play()()["state"], len(endpoint.received)) == ("failed", 6)


@pytest.mark.parametrize("schema", [{}, {"output_schema": {"type": "number"}}], ids=["text", "schema"])
@pytest.mark.parametrize(
    ("message", "reason", "said"),
    [
        ({"content": "12"}, "length", "cut off (finish_reason: length)"),
        ({"content": None}, "content_filter", "cut off (finish_reason: content_filter)"),
        ({"content": None, "refusal": "I can't help."}, "stop", "The model refused: I can't help."),
        ({"content": None, "tool_calls": []}, "tool_calls", "has no text"),
    ],
)
def test_a_model_that_gives_no_whole_answer_fails_at_once(outcome, endpoint, schema, message, reason, said):
    runs = {"llm": {"model": "m", "base_url": endpoint.url, "prompt": "Price it."} | schema}

    execution = outcome(repeat({"choices": [{"message": message, "finish_reason": reason}]}), runs=runs)

    assert (execution["state"], len(endpoint.received)) == ("failed", 1)
    assert said in execution["result"]["error"]


def test_a_model_whose_server_broke_off_is_asked_again(outcome, endpoint):
    answers = [
        {"choices": [{"message": {"content": text, "refusal": None}, "finish_reason": reason}]}
        for text, reason in [("12", "error"), ("120", "stop")]
    ]
    runs = {"llm": {"model": "m", "base_url": endpoint.url, "prompt": "Price it."}}

    assert outcome(answers, runs=runs)["result"] == {"text": "120"}


def test_an_http_step_keeps_every_byte_of_a_file_and_offers_no_text(play, endpoint):
    endpoint.answers["a"] = reply(PDF, "application/pdf")

    run = play(call("a"), call("b", body={"text": "{{a.body}}"}))()

    output = run["steps"]["a"]["output"]
    assert (b64decode(output["body_base64"]), output["content_type"]) == (PDF, "application/pdf")
    assert states(run) == {"a": "succeeded", "b": "failed"}
    assert "body_base64" in run["error"]


def test_an_http_step_reads_text_in_its_declared_charset(play, endpoint):
    endpoint.answers["a"] = reply("5 €".encode("cp1252"), "text/csv; charset=windows-1252")

    assert play(call("a"))()["output"] == {"status_code": 200, "body": "5 €"}
