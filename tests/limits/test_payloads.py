import html
import re
import tracemalloc

import pytest

from core import exactjson
from tests.workflows.building import call, gate

X = "{{workflow.input.x}}"


def page_of(person, row, query=""):
    return person.browser.get(row["url"] + query).text


@pytest.mark.parametrize("text", ["\x7f" * 5000, "a\u0430 " * 5000, '<b>\\n"\u202e\\u0000\n' * 2000])
def test_a_text_with_too_many_marks_is_shown_whole_and_escaped(agent, reviewer, text):
    page = page_of(reviewer, agent.propose("write", {"text": text}))

    shown = re.search(r'<pre class="sk-code"[^>]*>(.*?)</pre>', page, re.DOTALL)[1]
    assert "Too many hidden characters" in page
    assert shown.replace("\n", "").isprintable()
    assert shown.isascii()
    assert "<" not in shown
    assert exactjson.loads(html.unescape(shown)) == {"text": text}


def test_deep_nesting_does_not_multiply_a_page(agent, reviewer):
    rows = [1] * 60_000
    for _ in range(50):
        rows = [rows]
    review = agent.propose("write", {"rows": rows})

    assert len(page_of(reviewer, review)) < 300_000
    assert len(page_of(reviewer, review, "?edit=json")) < 400_000


def test_a_page_lists_the_first_differences_and_says_that_there_are_more(agent, reviewer):
    reviewer.reject(agent.propose("write", {"rows": [1] * 1000}, run_id="r"), reason="No.").expect(200)

    page = page_of(reviewer, agent.propose("write", {"rows": [2] * 1000}, run_id="r"))

    assert "rows[199]" in page
    assert "rows[200]" not in page
    assert "More has changed" in page


def test_thousands_of_secrets_are_hidden_wherever_they_are_repeated(rules, agent, reviewer):
    rules(tools=[{"name": "pay", "secret_fields": ["rows.iban"]}])
    ibans = [
        *(f"DE{n}é-made-up" for n in range(2000)),
        "DE1é-made-up too",
        "ecre",
        "long" + "0123456789" * 70,
    ]
    review = agent.propose(
        "pay", {"rows": [{"iban": each} for each in ibans]}, context=[f"«{i}»" for i in ibans]
    )

    assert set(reviewer.get(review)["context"]) == {"«[secret]»"}


@pytest.mark.parametrize(
    ("step", "keys"),
    [
        (gate("a", data={"x": [X] * 200}), {}),
        (gate("a", data={"x": X * 200}), {}),
        (call("a", url="ENDPOINT/" + X * 50), {}),
        (call("a"), {"output": [X] * 200}),
    ],
)
def test_a_template_that_repeats_a_large_value_fails_before_it_is_built(define, play, settings, step, keys):
    settings.SECONDKEY_MAX_BODY_BYTES = 300_000
    define(step, **keys)
    play(input={"x": "warm up"})
    tracemalloc.start()
    try:
        run = play(input={"x": "x" * 250_000})()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert run["state"] == "failed"
    assert "over 300,000 bytes" in run["error"]
    assert peak < 10_000_000


def test_a_runs_page_links_to_the_values_that_it_has_no_room_for(play, administrator):
    run = play(gate("a", data={"x": "needle " + X}), input={"x": "x" * 250_000})()

    page = page_of(administrator, run)

    assert "needle" not in page
    assert "needle" in page_of(administrator, run, re.search(r'"(\?show=\d+)', page)[1])


def test_long_yaml_reads_as_short_yaml_does(administrator):
    def saved(description, more=""):
        text = f"""
            name: flow
            description: {description}
            definition:
              steps:
                - {{<<: {{id: a}}, type: approval, data: {{n: 1.50, code: 007, text: "5", no: ~, on: true}}}}
            {more}"""
        return administrator.post("workflows", text.encode())

    long = "x" * 200_000
    assert saved(long).expect(201)["definition"] == saved("x").expect(201)["definition"]
    assert "line 7" in saved(long, "a: b: c").expect(400)["detail"]
    assert saved(long, "a: " + "[" * 900 + "]" * 900).expect(400)["code"] == "too_deep"
