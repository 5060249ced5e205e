"""What every outbound request has in common, seen through an http step."""

from datetime import timedelta

import pytest
from django.utils import timezone
from django.utils.http import http_date
from requests_hardened.ip_filter import filter_host

from core import outbound
from tests.support import commands
from tests.support.endpoint import Raw
from tests.support.peers import Authority, Dripping, Proxy, TLSFront
from tests.workflows.building import agent_step, call

ONCE = {"retry": {"max_attempts": 1}}


@pytest.mark.parametrize(
    ("scheme", "beginning", "kind"),
    [
        ("http", b"HTTP/1.1 200 OK\r\nX-Slow: ", outbound.Unclear),
        ("http", b"HTTP/1.1 200 OK\r\n\r\n", outbound.Unclear),
        ("http", b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1;", outbound.Unclear),
        ("https", b"\x16\x03\x03\x30\x00", outbound.NeverLeft),
    ],
    ids=["header", "body with no length", "chunk", "TLS handshake"],
)
def test_a_reply_that_never_ends_is_cut_at_the_deadline(scheme, beginning, kind):
    with Dripping(beginning) as peer, pytest.raises(kind, match=r"in time|Could not connect"):
        outbound.send(
            "GET", f"{scheme}://127.0.0.1:{peer.port}", headers={}, body=None, timeout=0.4, trusted=True
        )


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "120"}, 120),
        ({"Retry-After-Ms": "90000"}, 90),
        ({"Retry-After": "9" * 400}, 3600),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        *[({"Retry-After": odd}, 0) for odd in ["", "soon", "-5", "nan", "1 Jan 99999999999 00:00 GMT"]],
    ],
)
def test_retry_after_is_read_within_bounds(headers, seconds):
    assert outbound.Reply(429, headers, b"", True).retry_after == seconds


def test_retry_after_may_be_a_date():
    date = http_date((timezone.now() + timedelta(minutes=10)).timestamp())

    assert 500 < outbound.Reply(503, {"Retry-After": date}, b"", True).retry_after <= 600


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_a_companys_own_ca_is_trusted_once_it_is_named(play, endpoint, tmp_path, monkeypatch, variable):
    authority = Authority(tmp_path)
    with TLSFront(authority.server_context(), endpoint.server_port) as front:

        def step(host):
            return play(call("a", url=f"https://{host}:{front.port}/a"))()["steps"]["a"]

        assert "could not be verified" in step("localhost")["error"]
        monkeypatch.setenv(variable, authority.file)
        assert step("localhost")["state"] == "succeeded"
        assert "mismatch" in step("127.0.0.1")["error"]
    assert [request.headers["Host"] for request in endpoint.received] == [f"localhost:{front.port}"]


def test_the_doctor_names_a_ca_file_that_cannot_be_read(reviewer, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "/no/such/file.pem")

    assert "REQUESTS_CA_BUNDLE names no certificates" in commands.run("doctor")


@pytest.fixture
def proxy(settings, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with Proxy() as proxy:
        settings.SECONDKEY_OUTBOUND_PROXY = f"http://me:p%40ss@127.0.0.1:{proxy.port}"
        yield proxy


def test_calls_go_through_the_egress_proxy_unless_no_proxy_names_the_host(
    play, proxy, endpoint, tmp_path, monkeypatch
):
    authority = Authority(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", authority.file)
    with TLSFront(authority.server_context(), endpoint.server_port) as front:
        assert play(call("a", url=f"https://localhost:{front.port}/a"))()["state"] == "completed"
    assert proxy.heard[0].startswith(f"CONNECT localhost:{front.port} ")
    assert "Basic bWU6cEBzcw==" in proxy.heard[0]
    assert "Proxy-Authorization" not in endpoint.received[0].headers

    proxy.status = 407
    assert "answered HTTP 407" in play(call("a", **ONCE))()["steps"]["a"]["error"]
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert play(call("a"))()["state"] == "completed"


def test_the_proxy_is_given_only_an_address_that_passed_the_check(play, proxy, endpoint, monkeypatch):
    def run():
        input = {"url": f"http://localhost:{endpoint.server_port}/a"}
        step = call("a", url="{{workflow.input.url}}", headers={"Host": "other.example"})
        return play(step, input=input)()["steps"]["a"]

    assert ("private address" in run()["error"], proxy.heard) == (True, [])

    # Loopback stands in for a public address.
    monkeypatch.setattr(
        "core.connecting.filter_host", lambda host, port, **_: filter_host(host, port, allow_loopback=True)
    )
    assert run()["state"] == "succeeded"
    assert proxy.heard[0].split()[1].rpartition(":")[0] in ("127.0.0.1", "[::1]")
    assert endpoint.received[0].headers["Host"].startswith("localhost:")


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("kind", ["step", "model", "approved tool"])
def test_a_retry_waits_as_long_as_the_reply_asked(
    play, apply, agent, reviewer, endpoint, background, clock, kind, status
):
    answer = {"choices": [{"message": {"content": "Hi"}}]}
    busy = Raw(status, headers=(("Retry-After", "120"),))
    endpoint.answers = dict.fromkeys(["a", "chat/completions"], iter([busy, answer]))
    model = {"name": "model", "runs": {"llm": {"model": "m", "base_url": endpoint.url, "prompt": "Greet."}}}
    apply({"agents": [model], "tools": [{"name": "a", "idempotent": True, "runs": endpoint.runs("a")}]})
    if kind == "approved tool":
        reviewer.approve(agent.propose("a")).expect(200)
        background()
    else:
        play(call("a", idempotent=True) if kind == "step" else agent_step("a", agent_id="model"))

    clock.advance(seconds=100)
    background()
    assert len(endpoint.received) == 1
    clock.advance(seconds=21)
    background()
    assert len(endpoint.received) == 2
