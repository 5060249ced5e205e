import pytest
from django.test import Client
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider

from core import tracing
from secondkey import protocol
from tests.support.endpoint import Raw
from tests.workflows.building import call, gate, sub

TRACE, AGENTS_SPAN = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
TRACEPARENT = f"00-{TRACE}-{AGENTS_SPAN}-01"


@pytest.fixture
def spans(settings, endpoint, monkeypatch):
    """Turns tracing on, and gives what a collector has received."""
    settings.SECONDKEY_TRACING = True
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint.url)
    monkeypatch.delenv("OTEL_SDK_DISABLED", raising=False)
    endpoint.answers["v1/traces"] = Raw(200)

    def received():
        tracing.provider().force_flush()
        bodies = [each.text.encode(errors="surrogateescape") for each in endpoint.calls("v1/traces")]
        batches = [
            each for body in bodies for each in ExportTraceServiceRequest.FromString(body).resource_spans
        ]
        return [span for batch in batches for scope in batch.scope_spans for span in scope.spans]

    yield received
    tracing.provider().shutdown()
    tracing.provider.cache_clear()


def post(agent, path, traceparent=TRACEPARENT, **body):
    headers = {"Authorization": f"Bearer {agent.key}", "traceparent": traceparent}
    reply = Client().post(f"/api/v1/{path}", body, "application/json", headers=headers)
    assert reply.status_code == 201
    return reply.json()


@pytest.fixture
def pay(rules, endpoint):
    rules(tools=[{"name": "pay", "runs": endpoint.runs("pay")}])


def test_one_trace_goes_from_the_agent_through_the_review_to_the_tool_without_a_payload(
    pay, spans, agent, reviewer, endpoint, background
):
    endpoint.answers["pay"] = Raw(400, b"No card for Jane Doe")
    review = post(agent, "reviews", tool="pay", arguments={"to": "Jane Doe"}, reasoning="Jane Doe asked")
    reviewer.approve(review, reason="Called Jane Doe").expect(200)
    reviewer.read("reviews?q=Jane")
    background()

    request, wait, attempt = (span for span in spans() if span.trace_id.hex() == TRACE)
    assert [request.name, wait.name, attempt.name] == ["POST review-list", "review", "call"]
    assert request.parent_span_id.hex() == AGENTS_SPAN
    assert wait.parent_span_id == attempt.parent_span_id == request.span_id
    assert review["id"] in str(wait)
    assert "Refused" in str(attempt)
    assert endpoint.calls("pay")[0].headers["traceparent"] == f"00-{TRACE}-{attempt.span_id.hex()}-01"
    assert "Jane" not in str(spans())
    assert "rita" not in str(spans())


def test_a_runs_steps_stay_in_its_trace_after_a_pause(spans, define, agent, reviewer, endpoint, background):
    define(call("look"), gate("ok"), call("pay"), name="inner")
    define(sub("inside", "inner"))
    run = post(agent, "workflows/flow/runs", input={})
    background()
    reviewer.approve(agent.run(run)["reviews"][0]).expect(200)
    background()

    assert [span.name for span in spans() if span.trace_id.hex() == TRACE][1:] == ["call", "review", "call"]
    assert TRACE in endpoint.calls("pay")[0].headers["traceparent"]


def test_a_traceparent_that_is_not_one_starts_a_new_trace(pay, spans, agent, reviewer, endpoint, background):
    reviewer.approve(post(agent, "reviews", "Jane Doe " * 20, tool="pay", arguments={})).expect(200)
    background()

    assert spans()[0].trace_id.hex() in endpoint.calls("pay")[0].headers["traceparent"]


def test_tracing_is_off_by_default(pay, agent, reviewer, endpoint, background):
    reviewer.approve(post(agent, "reviews", tool="pay", arguments={})).expect(200)
    background()

    assert "traceparent" not in endpoint.calls("pay")[0].headers


def test_the_sdk_sends_the_trace_that_its_caller_is_in(monkeypatch):
    monkeypatch.delenv("OTEL_SDK_DISABLED", raising=False)
    request = protocol.propose("pay", {}, {})
    assert request.http_options()["headers"] == {}

    with TracerProvider().get_tracer("agent").start_as_current_span("turn") as span:
        sent = request.http_options()["headers"]["traceparent"]

    assert f"{span.get_span_context().trace_id:032x}" in sent
