import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core import documents, exactjson
from core.errors import Invalid

texts = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=8)
numbers = st.from_regex(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?([eE][+-]?[0-9]{1,3})?", fullmatch=True)
spelled = st.recursive(
    numbers
    | st.sampled_from(["true", "false", "null"])
    | texts.map(lambda t: json.dumps(t, ensure_ascii=False)),
    lambda inner: (
        st.lists(inner, max_size=4).map(lambda items: f"[{','.join(items)}]")
        | st.dictionaries(texts, inner, max_size=4).map(
            lambda items: (
                "{" + ",".join(f"{json.dumps(k, ensure_ascii=False)}:{v}" for k, v in items.items()) + "}"
            )
        )
    ),
    max_leaves=15,
)


@given(spelled)
def test_json_is_written_back_exactly_as_it_was_read(text):
    stored = exactjson.dumps(exactjson.parse(text))

    assert stored == text
    assert exactjson.dumps(exactjson.loads(stored)) == text


@given(spelled, spelled)
def test_two_values_are_the_same_exactly_when_they_have_no_differences(left, right):
    left, right = exactjson.parse(left), exactjson.parse(right)

    assert exactjson.same(left, right) == (not list(exactjson.differences(left, right)))


@given(st.text('{}[]:,"\\u0d8 1e-.Na&*!|>\n#', max_size=30))
def test_any_text_is_either_read_or_refused_with_a_reason(text):
    try:
        value = documents.parse(text)
    except Invalid as error:
        value = error.document()
    assert exactjson.same(exactjson.loads(exactjson.dumps(value)), value)


def test_yaml_gets_only_jsons_types():
    value = documents.parse("{a: no, b: 007, c: 2026-01-01, d: 1.10, e: True, f: ~, g: '5', 12: 1:30}")

    assert (
        exactjson.dumps(value)
        == '{"a":"no","b":"007","c":"2026-01-01","d":1.10,"e":true,"f":null,"g":"5","12":"1:30"}'
    )


def test_yaml_anchors_merge():
    assert documents.parse("a: &x {p: 1, q: 2}\nb: {<<: *x, q: 3}")["b"] == {"p": 1, "q": 3}


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("a: 1\na: 2", "twice"),
        ("a:\n\t- 1", "line 2"),
        ("a: {{b}}", "needs quotes"),
        ("a: &a [*a]", "deeper"),
        ("a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)), "expands"),
    ],
)
def test_bad_yaml_is_refused_with_its_cause(text, named):
    with pytest.raises(Invalid, match=named):
        documents.parse(text)
