import json
import os
import secrets
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.desk import Desk
from tests.support.endpoint import HANG_UP, Raw
from tests.support.waiting import free_port

HOOK = Path(sys.executable).with_name("secondkey-hook")


class Hook:
    def __init__(self, site, folder):
        self.environment = os.environ | {"SECONDKEY_URL": site.url, "SECONDKEY_KEY": site.keys["support-bot"]}
        self.environment["XDG_STATE_HOME"] = str(folder)
        self.session = secrets.token_hex()
        self.input = {"command": f"rm {self.session}", "timeout": 5}

    def start(self, event="PreToolUse", use="1", text=None, environment=None, **fields):
        about = {"hook_event_name": event, "session_id": self.session, "tool_use_id": use, "cwd": "/work"}
        text = text or json.dumps(about | {"tool_name": "Bash", "tool_input": self.input} | fields).encode()
        process = subprocess.Popen(
            [HOOK], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=self.environment | (environment or {})
        )
        if text != "never":
            process.stdin.write(text)
            process.stdin.close()
        return process


def answer(process):
    output = process.stdout.read()
    assert process.wait() == 0
    return json.loads(output)["hookSpecificOutput"] if output else None


def denial(process):
    said = answer(process)
    assert (said["hookEventName"], said["permissionDecision"]) == ("PreToolUse", "deny")
    return said["permissionDecisionReason"]


@pytest.fixture
def desk(shared_site):
    return Desk(shared_site)


@pytest.fixture
def hook(shared_site, tmp_path):
    return Hook(shared_site, tmp_path)


def test_parallel_calls_are_allowed_edited_and_denied_each_by_itself(hook, desk):
    calls = [hook.start(use=str(n), tool_input=hook.input | {"n": n}) for n in range(3)]
    reviews = sorted(desk.waiting(3), key=lambda review: review["arguments"]["n"])

    desk.approve(reviews[0]), desk.approve(reviews[1], command="ls"), desk.reject(reviews[2])

    allowed, edited = answer(calls[0]), answer(calls[1])
    assert (allowed["permissionDecision"], "updatedInput" in allowed) == ("allow", False)
    assert (edited["permissionDecision"], edited["updatedInput"]) == (
        "allow",
        {"command": "ls", "timeout": 5, "n": 1},
    )
    assert 'to "ls"' in edited["additionalContext"]
    assert "Reason: Too much." in denial(calls[2])


@pytest.mark.parametrize(
    ("event", "fields", "outcome"),
    [
        ("PostToolUse", {"tool_response": {"stdout": "\0" + "x" * 9000}}, "succeeded"),
        ("PostToolUseFailure", {"error": "Exit code 1"}, "failed"),
        ("PostToolUseFailure", {"error": "Interrupted", "is_interrupt": True}, "unknown"),
        ("PostToolUseFailure", {"error": "Command timed out after 2m 0s"}, "unknown"),
        ("PostToolUseFailure", {"error": "Exit code 137"}, "unknown"),
        (
            "PostToolUseFailure",
            {"error": "Exit code 1", "tool_input": {"command": "pay && notify"}},
            "unknown",
        ),
        (
            "PostToolUseFailure",
            {"error": "Exit code 1", "tool_input": {"command": "cd a && pytest 2>&1"}},
            "failed",
        ),
        (
            "PostToolUseFailure",
            {"error": "MCP error -32000: Connection closed", "tool_name": "mcp__a__b"},
            "unknown",
        ),
        ("PostToolUseFailure", {"error": "Search timed out", "tool_name": "Grep"}, "failed"),
        ("PostToolUse", {"tool_response": {"stdout": "", "interrupted": True}}, "unknown"),
        ("PostToolUse", {"tool_response": {"backgroundTaskId": "b1", "timedOutAfterMs": 5}}, "unknown"),
        (
            "PostToolUse",
            {"tool_response": {"backgroundTaskId": "b1"}, "tool_input": {"run_in_background": True}},
            "succeeded",
        ),
    ],
)
def test_the_same_command_reports_the_outcome_and_never_allows_one_use_twice(
    hook, desk, event, fields, outcome
):
    before = hook.start()
    desk.approve()
    assert answer(before)["permissionDecision"] == "allow"
    assert "claimed already" in denial(hook.start())

    assert answer(hook.start(event, **fields)) is None

    assert desk.outcomes() == [outcome]


@pytest.mark.parametrize("how", ["nobody answers", "it is told to stop"])
def test_giving_up_denies_and_withdraws_the_review(hook, desk, how):
    process = hook.start(environment={"SECONDKEY_WAIT": "1" if how == "nobody answers" else "60"})
    if how == "it is told to stop":
        desk.agent.get(desk.next(), "?wait=0.3")
        process.send_signal(signal.SIGTERM)

    assert "did not run" in denial(process)
    assert [review["state"] for review in desk.reviews()] == ["cancelled"]


def test_every_fault_is_an_explicit_denial(hook, endpoint):
    approved = {"id": "1", "state": "approved", "execution": {"by": "agent"}, "feedback": {"message": "Yes."}}
    replies = [
        Raw(500),
        Raw(200, b"<html>"),
        Raw(200, b"{}"),
        Raw(302, b"", (("Location", "/"),)),
        HANG_UP,
        endpoint.stall,
        approved,
    ]
    for number, reply in enumerate(replies):
        endpoint.answers[f"{number}/api/v1/reviews"] = reply
    urls = [
        *(f"{endpoint.url}/{number}" for number in range(len(replies))),
        f"http://127.0.0.1:{free_port()}",
        "nonsense",
    ]
    settings = [
        *({"SECONDKEY_URL": url} for url in urls),
        {"SECONDKEY_KEY": ""},
        {"SECONDKEY_KEY": "skey_wrong"},
        {"SECONDKEY_WAIT": "soon"},
        {"SECONDKEY_TRANSCRIPT": "all"},
    ]

    processes = [hook.start(environment={"SECONDKEY_WAIT": "1"} | each) for each in settings]
    processes += [
        hook.start(text=text, environment={"SECONDKEY_WAIT": "1"})
        for text in (b"{", b"[]", b"{}", b"\xff", "never")
    ]

    assert all(map(denial, processes))


def test_its_settings_block_even_if_the_command_is_gone(tmp_path):
    (program := tmp_path / "odd name").symlink_to(HOOK)
    hooks = json.loads(
        subprocess.check_output([program, "settings"], env=os.environ | {"SECONDKEY_WAIT": "100"})
    )["hooks"]
    before = hooks["PreToolUse"][0]["hooks"][0]

    def run():
        return subprocess.run(before["command"], shell=True, input=b"{}", capture_output=True)

    assert (list(hooks), before["timeout"], before["onFailure"]) == (
        ["PreToolUse", "PostToolUse", "PostToolUseFailure"],
        160,
        "block",
    )
    assert b'"deny"' in run().stdout
    program.unlink()
    assert run().returncode == 2


def test_it_starts_without_the_rest_of_the_sdk():
    code = "import sys, secondkey.claude_code.cli, secondkey.claude_code.events; print(*sys.modules)"

    assert not {"httpx", "asyncio", "secondkey.client"} & set(
        subprocess.check_output([sys.executable, "-c", code], text=True).split()
    )


def test_the_starter_policy_an_expiry_and_a_restart(new_site, tmp_path):
    site = new_site().populate()
    starter = subprocess.check_output([HOOK, "policy"], text=True).replace("claude-code", "support-bot")
    brief = "  rules:\n    - {name: brief, tools: [Brief], effect: review, timeout: 1}\n"
    (site.folder / "starter.yaml").write_text(starter.replace("  rules:\n", brief))
    site.run("apply", "starter.yaml")
    hook, desk = Hook(site.start(), tmp_path), Desk(site)

    assert answer(hook.start(tool_name="Read", tool_input={"file_path": "/project/a.py"})) is None
    assert "Nobody decided on the call" in denial(hook.start(use="2", tool_name="Brief"))
    shell = hook.start(use="3", tool_input={"command": "git status; rm -r ."})
    review = desk.next()
    site.kill()
    site.start()
    desk.approve(review)

    assert (review["summary"], answer(shell)["permissionDecision"]) == ("Run git status; rm -r .", "allow")


def test_a_call_that_no_person_saw_is_left_to_claude_codes_own_permissions(new_site, tmp_path):
    rules = [
        {"name": "reading", "tools": ["Read"], "effect": "allow"},
        {"name": "quiet", "tools": ["Edit"], "effect": "review", "timeout": 1, "on_timeout": "approve"},
    ]
    site = new_site().populate(policy={"rules": rules}).start()
    hook, desk = Hook(site, tmp_path), Desk(site)
    seen = hook.start()
    desk.rita.approve(desk.next(), auto_approve="run").expect(200)
    assert answer(seen)["permissionDecision"] == "allow"

    for tool in ("Read", "Edit", "Bash"):
        call = {"use": tool, "tool_name": tool, "tool_input": {"file_path": "/home/sam/.pgpass"}}
        assert answer(hook.start(**call)) is None
        answer(hook.start("PostToolUse", **call))

    assert {review["decided_by_kind"]: review["execution"]["state"] for review in desk.reviews()} == {
        "person": "claimed",
        "rule": "succeeded",
        "timeout": "succeeded",
        "grant": "succeeded",
    }


def test_the_last_messages_of_the_session_go_with_the_call_if_they_are_asked_for(hook, desk, tmp_path):
    def line(role, content, **marks):
        return json.dumps({"type": role, "message": {"role": role, "content": content}, **marks})

    thought, use = {"type": "thinking", "thinking": "Hm"}, {"type": "tool_use", "input": {"key": "k"}}
    lines = [
        line("user", "Too long ago"),
        line("user", "Clear the cache"),
        line("assistant", [thought, {"type": "text", "text": "I will look."}, use]),
        line("user", [{"type": "tool_result", "content": [{"type": "text", "text": "3 files"}]}]),
        line("user", "A prompt for a subagent", isSidechain=True),
        line("user", "A skill's text", isMeta=True),
        '{"type": "summary"}\n[]\n{"type": "user", "mess',
    ]
    (path := tmp_path / "session.jsonl").write_text("\r\n".join(lines))
    asked = {"SECONDKEY_TRANSCRIPT": "3"}
    cases = [(asked, path), ({}, path), (asked, tmp_path / "not-yet.jsonl")]

    calls = [
        hook.start(use=str(n), tool_input=hook.input | {"n": n}, environment=given, transcript_path=str(file))
        for n, (given, file) in enumerate(cases)
    ]
    reviews = sorted(desk.waiting(3), key=lambda review: review["arguments"]["n"])
    said = [desk.approve(review)["transcript"] for review in reviews]

    assert [answer(call)["permissionDecision"] for call in calls] == ["allow"] * 3
    assert [(each["role"], each["text"]) for each in said[0]] == [
        ("user", "Clear the cache"),
        ("assistant", "I will look."),
        ("tool", "3 files"),
    ]
    assert said[1:] == [None, None]
