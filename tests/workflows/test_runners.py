import sqlite3
from decimal import Decimal

import psycopg
import pytest
from standardwebhooks import Webhook

from accounts.models import Agent
from tests.support import cast
from tests.support.endpoint import Raw
from tests.support.mail import body
from tests.workflows.building import agent_step, call


@pytest.fixture
def run_agent(apply, define, play):
    def run(runs, **input):
        apply({"agents": [{"name": "worker", "runs": runs}]})
        return play(agent_step("a", input=input, retry={"backoff_seconds": 0}))()["steps"]["a"]

    return run


def test_an_http_agent_gets_a_signed_post_with_its_headers(run_agent, endpoint, monkeypatch):
    monkeypatch.setenv("PAY_AUTH", "Bearer hunter2")

    step = run_agent(
        {"http": {"url": f"{endpoint.url}/x", "headers": {"Authorization": "env:PAY_AUTH"}}}, n=1
    )

    [request] = endpoint.received
    assert (request.method, request.headers["Authorization"], step["output"]) == (
        "POST",
        "Bearer hunter2",
        {"n": 1},
    )
    assert Webhook(Agent.objects.get(name="worker").signing_secret).verify(
        request.text, dict(request.headers)
    )


def test_a_missing_variable_is_a_readable_error(run_agent, endpoint):
    step = run_agent({"http": {"url": "env:NO_SUCH_VARIABLE"}})

    assert (step["state"], step["error"]) == (
        "failed",
        "The environment variable NO_SUCH_VARIABLE is not set.",
    )


@pytest.mark.parametrize(
    ("reply", "kept"),
    [
        (rb'{"a": "\u0000", "b": NaN}', {"a": "\0", "b": "NaN"}),
        (b'"%s"' % (b"x" * 50_000_000), {"truncated": True}),
    ],
    ids=["NUL", "50 MB"],
)
def test_an_awkward_result_still_records_that_it_ran(run_agent, endpoint, reply, kept):
    endpoint.answers["x"] = Raw(200, reply)

    step = run_agent(endpoint.runs("x"))

    assert step["state"] == "succeeded"
    assert step["output"] | kept == step["output"]


@pytest.mark.parametrize(
    ("function", "state", "said"),
    [
        ("halve", "succeeded", "{'half': 1.25, 'odd': [1, 2]}"),
        ("keyed", "succeeded", "'key': '"),
        ("broken", "failed", "ValueError: No such customer"),
        ("absent", "failed", "cannot load"),
        ("exits", "unknown", "SystemExit"),
        ("yields", "failed", "gave a generator"),
        ("yields_later", "failed", "gave a generator"),
        ("returns_a_generator", "unknown", "gave a generator"),
        ("returns_an_awaitable", "succeeded", "{'key': 'awaited'}"),
        ("returns_a_cycle", "succeeded", "no JSON form"),
    ],
)
def test_a_python_agent(run_agent, function, state, said):
    step = run_agent({"python": f"tests.workflows.functions:{function}"}, n=Decimal("2.5"))

    assert step["state"] == state
    assert said in str(step["error"] or step["output"])


def completion(text):
    return {"choices": [{"message": {"role": "assistant", "content": text}}]}


@pytest.mark.parametrize("ending", ["", "/", "/chat/completions"])
def test_an_azure_base_url_keeps_its_query(run_agent, endpoint, ending):
    endpoint.answers["openai/deployments/d/chat/completions?api-version=2024-10-21"] = completion("Hi")
    url = f"{endpoint.url}/openai/deployments/d{ending}?api-version=2024-10-21"

    step = run_agent({"llm": {"model": "m", "base_url": url, "api_key": "k", "prompt": "Greet."}})

    assert (step["output"], endpoint.received[0].headers["api-key"]) == ({"text": "Hi"}, "k")


@pytest.mark.parametrize(
    ("answers", "state"),
    [
        ([completion('{"risk": 0.9}')], "succeeded"),
        ([completion('```json\n{"risk": 0.9}\n```')], "succeeded"),
        ([completion('{"risk": "high"}'), completion('{"risk": 0.9}')], "succeeded"),
        ([Raw(400, b"response_format is not supported"), completion('{"risk": 0.9}')], "succeeded"),
        ([Raw(429), Raw(500), completion('{"risk": 0.9}')], "succeeded"),
        ([completion("I think so."), completion('{"risk": 7}')], "failed"),
    ],
)
def test_a_model_agent_answers_within_its_schema_or_fails(run_agent, endpoint, answers, state):
    endpoint.answers["v1/chat/completions"] = iter(answers)
    schema = {
        "type": "object",
        "required": ["risk"],
        "properties": {"risk": {"type": "number", "maximum": 1}},
    }
    llm = {"model": "m", "base_url": f"{endpoint.url}/v1/", "api_key": "k", "prompt": "Rate this {{kind}}."}

    step = run_agent({"llm": llm | {"output_schema": schema}}, kind="post", text="Hi")

    first = endpoint.received[0]
    assert (first.body["model"], first.headers["Authorization"]) == ("m", "Bearer k")
    assert first.body["messages"][0]["content"].startswith("Rate this post.")
    assert (step["state"], len(endpoint.received)) == (state, len(answers))
    assert step["output"] == {"risk": Decimal("0.9")} or "risk: Must be at most 1" in step["error"]


@pytest.fixture
def query(apply, define, play, backend, tmp_path, new_site):
    create = (
        "CREATE TABLE budgets (team text, amount numeric); INSERT INTO budgets VALUES ('a', 12.5), ('b', 7)"
    )
    if backend == "sqlite":
        url = "sqlite:///budgets.db"
        sqlite3.connect(tmp_path / "budgets.db").executescript(create).connection.close()
    else:
        url = new_site("postgres").environment["DATABASE_URL"]
        with psycopg.connect(url) as connection:
            connection.execute(create)
    apply({"databases": {"default": url}})

    def run(query, *params, **keys):
        input = {"query": query, "params": "{{workflow.input.params}}"}
        step = {"id": "a", "type": "tool", "tool_name": "sql", "input": input} | keys
        return play(step, input={"params": list(params)})()["steps"]["a"]

    return run


def test_sql_binds_values_and_spreads_a_single_row(query):
    one = query(
        "SELECT amount, '$2 %s' AS text FROM budgets WHERE amount > $2 AND team = $1", "a", Decimal("1.5")
    )
    row = {"amount": Decimal("12.5"), "text": "$2 %s"}

    assert one["output"] == row | {"rows": [row], "row_count": 1}
    assert query("SELECT team FROM budgets")["output"] == {
        "rows": [{"team": "a"}, {"team": "b"}],
        "row_count": 2,
    }
    assert query("SELECT team FROM budgets WHERE team = $1", "a' OR '1'='1")["output"]["row_count"] == 0


def test_sql_reads_json_as_rows_and_gives_odd_types_as_text(query, backend):
    if backend == "sqlite":
        statement = "SELECT value, x'00ff' AS b, 1e999 AS n FROM json_each($1)"
        expected = {"value": 7, "b": "\\x00ff", "n": "Infinity"}
    else:
        statement = """SELECT $1::text AS value, interval '1 mon 90 min' AS i, ARRAY[interval '2 days'] AS a,
            '10.0.0.1'::inet AS ip, int4range(1, 5) AS r, '\\x00ff'::bytea AS b, 'NaN'::numeric AS n"""
        expected = {"value": "[7]", "i": "1 mon 01:30:00", "a": ["2 days"], "ip": "10.0.0.1", "r": "[1,5)"}
        expected |= {"b": "\\x00ff", "n": "NaN"}

    assert query(statement, "[7]")["output"]["rows"] == [expected]


def test_sql_keeps_a_repeated_column_only_if_its_values_agree(query):
    agree = query("SELECT * FROM budgets o JOIN budgets c ON o.team = c.team ORDER BY o.team")
    differ = query("SELECT o.amount, c.amount FROM budgets o, budgets c WHERE o.team = 'a' ORDER BY c.team")

    assert agree["output"]["rows"] == [{"team": "a", "amount": Decimal("12.5")}, {"team": "b", "amount": 7}]
    assert (differ["state"], differ["error"]) == (
        "failed",
        'Two columns are named "amount", and their values differ. Rename one with AS.',
    )


def test_sql_cannot_write_run_twice_or_run_away(query, tmp_path):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"
    refused = [
        query("DELETE FROM budgets RETURNING team"),
        query("COMMIT; DELETE FROM budgets"),
        query(f"VACUUM INTO '{tmp_path}/copy.db'"),
        query("SELECT * FROM no_such_table"),
        query(endless.format("i")),
        query(endless.format("count(*)"), timeout_seconds=1, retry={"max_attempts": 1}),
    ]

    assert [step["state"] for step in refused] == ["failed"] * 6
    assert "no_such_table" in refused[3]["error"]
    assert "SECONDKEY_MAX_SQL_ROWS" in refused[4]["error"]
    assert query("SELECT team FROM budgets")["output"]["row_count"] == 2
    assert query("UPDATE sqlite_master SET sql = ''")["state"] == "failed"
    assert not (tmp_path / "copy.db").exists()


def email_step(**input):
    return {
        "id": "a",
        "type": "tool",
        "tool_name": "email",
        "input": {"subject": "Hi", "body": "Hello"} | input,
    }


def test_the_email_tool_waits_for_the_mail_server_and_sends_once(play, smtp, clock):
    smtp.stop()
    run = play(
        email_step(to="sam@example.com", subject="{{workflow.input.s}}"),
        input={"s": "Hi\r\nBcc: e@example.com"},
    )
    smtp.start()
    clock.advance(seconds=5)

    assert run()["state"] == "completed"
    [mail] = smtp.messages
    assert (mail["Subject"], mail["Bcc"], body(mail).strip()) == ("Hi Bcc: e@example.com", None, "Hello")


def test_one_address_cannot_become_two(play, smtp):
    run = play(email_step(to="{{workflow.input.to}}"), input={"to": "sam@example.com, eve@example.com"})()

    assert "is not one email address" in run["error"]
    assert smtp.to("sam") == []


def test_values_stay_text_in_a_url_and_cannot_add_a_header(play, endpoint):
    url = "ENDPOINT/users/{{workflow.input.v}}?q={{workflow.input.v}}"
    play({"id": "a", "type": "http", "url": url}, input={"v": "../a b&c#"})
    assert (endpoint.received[0].method, endpoint.received[0].path) == (
        "GET",
        "/users/..%2Fa%20b%26c%23?q=..%2Fa%20b%26c%23",
    )

    dots = play(input={"v": ".."})()
    header = play(call("a", headers={"X-Note": "{{workflow.input.v}}"}), input={"v": "a\r\nX-Evil: 1"})()

    assert (dots["state"], header["state"], len(endpoint.received)) == ("failed", "failed", 1)


def test_an_http_step_gives_status_and_body_and_follows_no_redirect(play, endpoint):
    endpoint.answers["a"] = Raw(201, b"Created", (("Content-Type", "text/plain"),))
    endpoint.answers["b"] = Raw(307, b"", (("Location", f"{endpoint.url}/elsewhere"),))

    steps = play(call("a"), call("b"))()["steps"]

    assert steps["a"]["output"] == {"status_code": 201, "body": "Created"}
    assert (steps["b"]["state"], endpoint.calls("elsewhere")) == ("failed", [])


def test_a_host_from_the_run_must_be_public_or_allowed(play, endpoint, settings):
    given = {"url": f"{endpoint.url}/x"}

    refused = play(call("a", url="{{workflow.input.url}}"), input=given)()
    assert "SECONDKEY_OUTBOUND_ALLOW" in refused["error"]
    assert "private address" in play(input={"url": f"http://localhost:{endpoint.server_port}/x"})()["error"]
    assert endpoint.received == []

    settings.SECONDKEY_OUTBOUND_ALLOW = ["127.0.0.1"]
    assert play(input=given)()["state"] == "completed"


def test_neither_an_editor_nor_a_reviewer_can_choose_a_private_host(define, play, apply, reviewer, endpoint):
    edited = play(call("a", editable=True))
    review = edited.review("a")
    reviewer.approve(
        review, arguments=review["arguments"] | {"url": f"http://localhost:{endpoint.server_port}/a"}
    )
    eddie = cast.person("eddie", "finance")
    apply(
        {
            "workflows": [
                {"name": "flow", "definition": {"steps": [agent_step("a")]}, "editors": {"users": ["eddie"]}}
            ]
        }
    )
    define(call("a"), by=eddie)

    assert "private address" in edited()["error"]
    assert "private address" in play()()["error"]
    assert endpoint.received == []


def test_a_steps_credential_reaches_its_host_and_nobody_else(
    define, play, apply, reviewer, endpoint, monkeypatch
):
    monkeypatch.setenv("PAY_TOKEN", "hunter3")
    headers = {"Authorization": "Bearer hunter2", "X-Pay": "env:PAY_TOKEN"}
    step = call("a", url=f"{endpoint.url}/a", headers=headers, requires_approval=True)
    assert "Only the configuration file" in define(step, status=400)["detail"]
    apply({"workflows": [{"name": "flow", "definition": {"steps": [step]}}]})
    run = play()
    review = run.review("a")

    assert (
        reviewer.approve(review, arguments=review["arguments"] | {"url": "http://localhost/a"}).status_code
        == 400
    )
    reviewer.approve(review).expect(200)

    assert "hunter" not in str(run()) + str(run.review("a"))
    assert [endpoint.received[0].headers[name] for name in headers] == ["Bearer hunter2", "hunter3"]


def test_the_email_tool_names_the_addresses_that_were_refused(play, smtp):
    smtp.unknown = {"gone@example.com"}

    run = play(email_step(to=["sam@example.com", "gone@example.com"]))()

    assert (run["state"], run["output"]["refused"]) == ("completed", ["gone@example.com"])


@pytest.mark.parametrize(
    ("reply", "state"), [("251 OK", "unknown"), ("Queued", "unknown"), ("554 No", "failed")]
)
def test_the_email_tool_does_not_send_again_after_an_odd_reply(play, smtp, reply, state):
    smtp.confirmation = reply

    run = play(email_step(to="sam@example.com") | {"retry": {"backoff_seconds": 0}})()

    assert (run["steps"]["a"]["state"], len(smtp.to("sam"))) == (state, 1)


def test_the_email_tool_says_when_it_only_wrote_a_file(play, settings, tmp_path):
    settings.EMAIL_BACKEND, settings.SECONDKEY_HOME = "notifications.mailfiles.EmailBackend", tmp_path

    assert "EMAIL_URL is not set" in play(email_step(to="sam@example.com"))()["output"]["not_sent"]
