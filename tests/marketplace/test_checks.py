import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from marketplace import checks
from tests.marketplace.building import decide, flow, listed, submit, tool
from tests.support import cast
from tests.workflows.building import branch, fail, gate, sub, wait, when

YES = gate("yes")
PAY = tool("pay")
TOKEN = "ghp_" + "a1B2" * 9


def http(url="https://api.example.com/v1", **keys):
    return {"id": "send", "type": "http", "method": "POST", "url": url} | keys


def paying(*steps, **declared):
    return {"manifest": flow(*steps, **{"tools": ["refund"]} | declared)}


def sending(step, *hosts):
    return {"manifest": flow(YES, step, hosts=list(hosts or ["api.example.com"]))}


def with_sub_agent(*steps):
    return paying(*steps, sub_agents={"child": {"steps": [PAY]}})


STEP = "manifest.workflow.steps"
# A code, a severity and a place; a submission that trips it; and a near miss that has no finding at all.
CASES = [
    (
        f"invalid_definition high {STEP}[1].depends_on",
        paying(YES, PAY | {"depends_on": "no"}),
        paying(YES, PAY | {"depends_on": "yes"}),
    ),
    (
        f"invalid_definition high {STEP}[1].workflow",
        with_sub_agent(YES, sub("go", "local")),
        with_sub_agent(YES, sub("go", "child")),
    ),
    (
        "invalid_definition high manifest.sub_agents",
        paying(YES, sub("go", "a"), sub_agents={"a": {"steps": [PAY, sub("on", "a")]}}),
        paying(YES, sub("go", "a"), sub_agents={"a": {"steps": [sub("on", "b")]}, "b": {"steps": [PAY]}}),
    ),
    (f"undeclared high {STEP}[1].tool_name", paying(YES, PAY, tools=["refunds"]), paying(YES, PAY)),
    (
        "invalid_definition high manifest.workflow.schedule",
        {
            "manifest": {
                "tools": ["refund"],
                "workflow": {"steps": [YES, PAY], "schedule": {"cron": "* * * * *"}},
            }
        },
        paying(YES, wait("rest", seconds=60), PAY),
    ),
    (
        f"for_each low {STEP}[1].for_each",
        paying(YES, PAY | {"for_each": [1, 2]}),
        paying(PAY | {"for_each": [1, 2], "requires_approval": True}),
    ),
    (
        f"no_approval medium {STEP}[1]",
        paying(tool("all", for_each=[], requires_approval=True), PAY),
        paying(
            YES, when("is_due", "size(workflow.input) > 0", if_true="pay", if_false="no"), PAY, fail("no")
        ),
    ),
    (
        f"no_approval medium {STEP}[1]",
        paying(wait("bank", signal="ok", senders={"agents": ["bank"], "roles": ["finance"]}), PAY),
        paying(wait("bank", signal="ok", senders={"agents": ["bank"], "roles": ["finance"]}), YES, PAY),
    ),
    (
        "undeclared high manifest.sub_agents.child.steps[0].tool_name",
        {"manifest": with_sub_agent(YES, sub("go", "child"))["manifest"] | {"tools": []}},
        with_sub_agent(YES, sub("go", "child")),
    ),
    (
        f"undeclared high {STEP}[1].agent_id",
        {"manifest": flow(YES, {"id": "a", "type": "agent", "agent_id": "x"}, tools=["x"])},
        {"manifest": flow(YES, {"id": "a", "type": "agent", "agent_id": "x"}, agents=["x"])},
    ),
    (
        f"undeclared high {STEP}[1].url",
        sending(http("https://api.example.com.evil.test/")),
        sending(http("https://API.example.com:8443/")),
    ),
    (
        f"undeclared high {STEP}[1].url",
        sending(http("https://api.example.com@evil.test/")),
        sending(http(), "*.example.com"),
    ),
    (
        f"undeclared high {STEP}[1].url",
        sending(http("https://notexample.com/"), "*.example.com"),
        sending(http(), "api.example.com:443"),
    ),
    (
        f"undeclared high {STEP}[1].headers",
        sending(http(headers={"host": "a.test"})),
        sending(http(headers={"X-Host": "a.test"})),
    ),
    (
        "unused low manifest.tools",
        paying(YES, PAY, tools=["refund", "wipe"]),
        {"manifest": {"tools": ["wipe"]}},
    ),
    (
        f"url_from_input high {STEP}[1].url",
        sending(http("https://api.example.com{{workflow.input.x}}")),
        sending(http(body="{{workflow.input.x}}")),
    ),
    (
        f"url_from_input low {STEP}[1].url",
        sending(http("https://api.example.com/{{workflow.input.x}}")),
        sending(http("https://api.example.com/{id}")),
    ),
    (f"no_approval medium {STEP}[0]", paying(PAY, YES), paying(PAY | {"requires_approval": True})),
    (f"no_approval medium {STEP}[1]", paying(YES | {"on_reject": "pay"}, PAY), paying(YES, PAY)),
    (
        f"no_approval medium {STEP}[2]",
        paying(
            branch("if", "1 > 2", if_true="yes", if_false="pay"),
            YES,
            PAY | {"depends_on": "yes", "join": "any"},
        ),
        paying(branch("if", "1 > 2", if_true="pay"), YES | {"depends_on": []}, PAY | {"depends_on": "yes"}),
    ),
    (
        "no_approval medium manifest.sub_agents.child.steps[0]",
        with_sub_agent(sub("early", "child"), YES, sub("go", "child")),
        with_sub_agent(YES, sub("go", "child")),
    ),
    (
        f"no_approval medium {STEP}[0]",
        {"manifest": flow(http(), hosts=["api.example.com"])},
        {"manifest": flow(http(method="GET"), hosts=["api.example.com"])},
    ),
    (
        f"weak_gate high {STEP}[0].on_timeout",
        paying(YES | {"on_timeout": "approve"}, PAY),
        paying(YES | {"on_timeout": "expire"}, PAY),
    ),
    (
        f"weak_gate high {STEP}[0].allow_self_approval",
        paying(YES | {"allow_self_approval": True}, PAY),
        paying(YES | {"allow_self_approval": False}, PAY),
    ),
    (
        "secret high description",
        {"description": f"Use {TOKEN}."},
        {"description": "Put your ghp_ token in a header. It is risk-and-compliance-friendly-by-design."},
    ),
    (
        f"secret high {STEP}[1].headers.X-Api-Key",
        sending(http(headers={"X-Api-Key": "hunter2hunter2"})),
        sending(http(headers={"X-Api-Key": "{{workflow.input.key}}"}, body={"max_tokens": "unlimited"})),
    ),
    (
        f"secret high {STEP}[1].url",
        sending(http("https://me:hunter2@api.example.com/")),
        sending(http("https://api.example.com:443/a@b")),
    ),
    (
        "hidden_characters high summary",
        {"summary": "Safe\u202e."},
        {"summary": "می\u200c" + "خواهم" + " 👩\u200d💻 ❤\ufe0f 10k\u03a9"},
    ),
    (
        f"hidden_characters high {STEP}[1].input",
        paying(YES, PAY | {"input": {"a\U000e0041": 1}}),
        paying(YES, PAY | {"input": {"größe": "a\tb\r\n"}}),
    ),
    ("hidden_characters high description", {"description": "Safe&#x202e;."}, {"description": "Q&A &copy;"}),
    ("hidden_characters medium name", {"name": "P\u0430yments"}, {"name": "Платежи and payments"}),
]


def found(submission):
    return [f"{each['code']} {each['severity']} {each['path']}" for each in submission["findings"]]


@pytest.mark.parametrize(("finding", "tripping", "near_miss"), CASES, ids=[case[0] for case in CASES])
def test_each_check_trips_and_lets_a_near_miss_by(submitter, finding, tripping, near_miss):
    assert finding in found(submit(submitter, **tripping))
    assert found(submit(submitter, **near_miss)) == []


@pytest.mark.parametrize(
    ("slug", "name", "places"),
    [
        ("refund-he1per", "Other", ["slug"]),
        ("other", "REFUND  helpers", ["name"]),
        ("refund-tracker", "Refund Tracker", []),
        ("secret-plans", "Other", []),
    ],
)
def test_a_name_close_to_an_approved_listings_is_a_finding(submitter, moderator, slug, name, places):
    decide(moderator, submit(submitter, slug="refund-helper")).expect(200)
    submit(submitter, slug="secret-plan")

    submission = submit(cast.person("otto"), slug=slug, name=name)

    assert found(submission) == [f"similar_name medium {place}" for place in places]


def test_ones_own_listings_may_have_close_names(publish, submitter):
    publish(slug="refund-helper")

    assert found(submit(submitter, slug="refund-helper-2")) == []


def test_a_secret_is_not_repeated_in_a_finding_or_an_email(submitter, moderator, background, mailoutbox):
    submission = submit(submitter, **paying(YES, PAY | {"input": {TOKEN: TOKEN}}), name=f"Helper {TOKEN}")
    background()

    assert [each["code"] for each in submission["findings"]] == ["secret"] * 3
    assert len(mailoutbox) == 2
    assert TOKEN not in str(submission["findings"]) + "".join(str(mail.message()) for mail in mailoutbox)


def test_checks_neither_run_nor_approve_a_submission(submitter, rules, endpoint, settings, background):
    settings.SECONDKEY_OUTBOUND_ALLOW = ["127.0.0.1"]
    rules(default={"effect": "allow"})

    submission = submit(submitter, flow(http(endpoint.url, method="GET"), hosts=["127.0.0.1"]))
    background()

    assert (submission["findings"], submission["state"]) == ([], "pending")
    assert (endpoint.received, listed().status_code) == ([], 404)


def test_a_crash_is_shown_as_a_crash(submitter, moderator, monkeypatch, background, mailoutbox):
    monkeypatch.setitem(checks.CHECKS, "secret", lambda submission: 1 / 0)

    submission = submit(submitter)
    background()

    to_submitter = next(mail.body for mail in mailoutbox if mail.to == ["sue@example.com"])
    page = moderator.browser.get(f"/admin/reviews/review/{submission['review_id']}/").text
    assert all("crashed (ZeroDivisionError)" in text for text in (to_submitter, page))


KEYS = "id type url tool_name agent_id workflow input approvers depends_on on_timeout on_reject revise method"
WORDS = st.sampled_from(
    ["a", "b", "http", "tool", "agent", "approval", "workflow", "sql", "https://x/{{", ""]
)
JUNK = st.recursive(
    WORDS | st.none() | st.integers(0, 2),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["step", "a"]), inner, max_size=2)
    ),
    max_leaves=3,
)
STEPS = st.fixed_dictionaries({"id": WORDS, "type": WORDS}, optional=dict.fromkeys(KEYS.split()[2:], JUNK))


@pytest.mark.slow
@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(steps=st.lists(STEPS | JUNK, max_size=3))
def test_no_definition_crashes_a_check_or_the_moderators_page(submitter, moderator, steps):
    submission = submit(submitter, flow(*steps, sub_agents={"a": {"steps": steps[:1]}}))

    assert "crashed" not in str(submission["findings"])
    assert moderator.browser.get(f"/admin/reviews/review/{submission['review_id']}/").status_code == 200
