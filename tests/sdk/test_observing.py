import asyncio
import io
import json
import multiprocessing
import os
import secrets
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from secondkey import Gate, Rejected, observing
from secondkey.testing import FakeSecondkey
from tests.support.endpoint import HANG_UP, Raw
from tests.support.waiting import free_port

RECEIPT = {"refused": [], "server_tools": []}


@pytest.fixture
def tool():
    return f"tool-{secrets.token_hex(4)}"


@pytest.fixture
def seen(shared_site, tool):
    return lambda: shared_site["support-bot"].read(f"observations?tool={tool}")["results"][::-1]


@pytest.fixture
def gate(shared_site):
    return Gate(shared_site.url, shared_site.keys["support-bot"], observe=True)


@pytest.fixture
def command(shared_site, tmp_path):
    def run(name, *words, input, **environment):
        settings = {"SECONDKEY_URL": shared_site.url, "SECONDKEY_KEY": shared_site.keys["support-bot"]}
        environment = os.environ | settings | {"XDG_STATE_HOME": str(tmp_path)} | environment
        words = [Path(sys.executable).with_name(name), *words]
        return subprocess.run(words, input=input, env=environment, capture_output=True, text=True, check=True)

    return run


def test_a_call_runs_at_once_and_is_reported_as_it_was_made(gate, tool, seen, shared_site):
    @gate.requires_approval(tool=tool, unshown=["database"], run_id=tool)
    def refund(amount: Decimal, lines, file, database, currency="EUR"):
        lines.append("changed")
        return file.read()

    @gate.requires_approval(tool=tool)
    async def fail(why):
        raise ValueError(why)

    with gate.using(on_behalf_of="sam"):
        assert refund("1.10", ["a"], io.BytesIO(b"whole"), "password") == b"whole"
    with pytest.raises(ValueError, match="its own"):
        asyncio.run(fail("its own"))

    assert gate.observer.flush(30)
    assert [(each["arguments"], each["on_behalf_of"], each["would"]) for each in seen()] == [
        (
            {"amount": Decimal("1.10"), "lines": ["a"], "file": "<BytesIO>", "currency": "EUR"},
            "sam",
            "review",
        ),
        ({"why": "its own"}, None, "review"),
    ]
    assert shared_site["support-bot"].read(f"reviews?tool={tool}")["results"] == []


def test_a_report_that_the_server_refuses_is_counted_and_loses_no_other(gate, tool, seen, refund):
    gate.requires_approval(tool=tool, run_id="long" * 100)(refund)("A-1", 1)
    gate.requires_approval(tool=tool)(refund)("A-2", 2)

    assert gate.observer.flush(30)
    assert (gate.observer.dropped, [each["arguments"]["amount"] for each in seen()]) == (1, [2])


def test_reports_wait_out_an_outage_up_to_a_bound(endpoint, refund, ledger, monkeypatch):
    monkeypatch.setattr(observing, "MAX_WAITING", 3)
    monkeypatch.setattr(observing, "GATHER_SECONDS", 60)
    endpoint.answers["api/v1/observations"] = iter([HANG_UP, Raw(413, b"{}"), RECEIPT, RECEIPT])
    gate = Gate(endpoint.url, "key", observe=True)

    for amount in range(5):
        gate.requires_approval(refund)("A-1", amount)

    assert [gate.observer.flush(30), gate.observer.flush(30)] == [False, True]
    assert (len(ledger), gate.observer.dropped) == (5, 2)
    lost, _, first, rest = (each.body["calls"] for each in endpoint.received)
    assert (len(lost), lost) == (3, first + rest)


def test_a_missing_key_fails_no_call(refund, monkeypatch):
    monkeypatch.delenv("SECONDKEY_KEY", raising=False)
    gate = Gate(observe=True)

    assert (gate.requires_approval(refund)("A-1", 1), gate.observer.dropped) == ({"receipt": 1}, 1)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_reports_its_own_calls_before_it_ends(gate, tool, seen, refund):
    observed = gate.requires_approval(tool=tool)(refund)
    observed("parent", 1)

    (child := multiprocessing.get_context("fork").Process(target=observed, args=("child", 1))).start()
    child.join()

    assert gate.observer.flush(30)
    assert sorted(each["arguments"]["order_id"] for each in seen()) == ["child", "parent"]


def test_a_stub_is_still_proposed():
    gate = Gate(observe=True)

    async def empty(amount):
        """The server runs this."""

    def raising(amount):
        raise NotImplementedError(f"The server pays {amount}.")

    with FakeSecondkey() as fake:
        fake.deny()
        with pytest.raises(Rejected):
            asyncio.run(gate.requires_approval(empty)(1))
        with pytest.raises(Rejected):
            gate.requires_approval(raising)(1)
        assert gate.requires_approval(tool="double")(lambda amount: amount * 2)(2) == 4

    assert [each["tool"] for each in fake.observations] == ["double"]


def test_a_tool_that_the_server_says_it_runs_is_proposed_from_then_on(endpoint, refund, ledger):
    endpoint.answers["api/v1/observations"] = RECEIPT | {"server_tools": ["refund"]}
    gate = Gate(endpoint.url, "key", observe=True)
    gate.requires_approval(refund)("A-1", 1)
    assert gate.observer.flush(30)

    with FakeSecondkey() as fake, pytest.raises(Rejected):  # noqa: PT012
        fake.deny()
        gate.requires_approval(refund)("A-1", 2)

    assert len(ledger) == 1


def test_only_true_turns_observing_on():
    with pytest.raises(TypeError, match="True or False"):
        Gate(observe="false")


def test_an_observing_hook_gives_no_decision_whatever_happens(command, tool, seen):
    event = json.dumps({"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": {"a": 1}})

    reported = command("secondkey-hook", "--observe", input=event)
    garbled = command("secondkey-hook", "--observe", input="{")
    down = command(
        "secondkey-hook", "--observe", input=event, SECONDKEY_URL=f"http://127.0.0.1:{free_port()}"
    )

    assert reported.stdout == reported.stderr == garbled.stdout == down.stdout == ""
    assert "dropped: 2." in down.stderr
    assert [each["arguments"] for each in seen()] == [{"a": 1}]
    assert "--observe" in command("secondkey-hook", "settings", "--observe", input="").stdout


def test_an_observing_proxy_passes_a_call_on_and_reports_it_before_it_ends(command, tool, seen, tmp_path):
    params = {"name": tool, "arguments": {"a": 1}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    words = ["--observe", "--on-behalf-of", "sam", "--", "sh", "-c", f"cat > {tmp_path}/received"]

    command("secondkey-mcp", *words, input=json.dumps(request) + "\n")

    assert json.loads((tmp_path / "received").read_text()) == request
    assert [(each["arguments"], each["on_behalf_of"]) for each in seen()] == [({"a": 1}, "sam")]
