import json
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from core import documents, exactjson
from core.errors import Invalid
from secondkey import edits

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


# Few digits, so that two spellings often mean one number.
close_numbers = st.builds(
    "{}{}{}{}".format,
    st.sampled_from(["", "-"]),
    st.sampled_from(["0", "1", "10", "1" + "0" * 30, "1" + "0" * 29 + "1"]),
    st.sampled_from(["", ".0", ".1", ".10"]),
    st.sampled_from(["", "e0", "E+1", "e-1", "e30"]),
)


@given(st.lists(close_numbers, min_size=6, max_size=6))
def test_fingerprints_take_numbers_by_value_and_ignore_key_order(spellings):
    for left, right in zip(spellings, spellings[1:] + spellings[:1], strict=True):
        one, other = exactjson.parse(f'{{"a":[{left}],"b":1}}'), exactjson.parse(f'{{"b":1,"a":[{right}]}}')
        equal = Fraction(left) == Fraction(right)

        assert exactjson.same(one, other) == equal
        assert (exactjson.fingerprint(one) == exactjson.fingerprint(other)) == equal


ODD = [
    "NaN",
    "-Infinity",
    "1e99999999999999999999",
    r'"\u0000"',
    r'"\ud800"',
    '{"a":1,"a":2}',
    "[" * 65 + "]" * 65,
]


@given(
    st.lists(st.sampled_from(ODD), min_size=1, max_size=3),
    close_numbers,
    st.sampled_from(["[%s]", '{"k":[%s]}']),
)
def test_odd_json_is_refused_in_a_request_and_kept_in_a_result(odd, number, frame):
    text = frame % ",".join([number, *odd])

    with pytest.raises(Invalid) as refusal:
        exactjson.parse(text)
    stored = exactjson.dumps(exactjson.parse(text, escape=True))

    assert refusal.value.faults[0].path.removeprefix("k").startswith("[1]")
    assert stored.startswith(frame.partition("%")[0] + number + ",")
    assert exactjson.dumps(exactjson.loads(stored)) == exactjson.storable(stored) == stored


@given(st.integers(0, 40), st.integers(0, 2), st.text('{}[]:,"\\01e-+. \n\u0661', max_size=2))
def test_damaged_json_is_read_as_the_standard_library_reads_it(at, lost, typed):
    whole = '{"ab": [-1.50e1, 20, true], "cd": "x\\ny"}'
    text = whole[:at] + typed + whole[at + lost :]

    try:
        expected = json.loads(text, parse_float=Decimal)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        with pytest.raises(Invalid, match=place):
            exactjson.parse(text)
    else:
        assert exactjson.parse(text) == expected


yaml_texts = texts | st.sampled_from(
    ["no", "007", "1e3", "~", "NULL", "<<", "=", "a: b", "- a", " a", "#", "{{a}}"]
)
yaml_values = yaml_texts | close_numbers.map(exactjson.parse) | st.booleans() | st.none()


@given(st.dictionaries(yaml_texts, yaml_values | st.lists(yaml_values, max_size=3), max_size=3))
@example({"<<": {"a": 1}, "": [], "\x85": "\u2028"})
def test_yaml_that_we_write_reads_back_the_same(value):
    assert exactjson.dumps(documents.parse(documents.to_yaml(value))) == exactjson.dumps(value)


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


alike = st.recursive(
    st.sampled_from([0, 1, Decimal("1.0"), Decimal("-0"), True, False, None, "", "1"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner, max_size=2),
    max_leaves=4,
)


@given(alike, alike)
@example({"a": [1, True], "b": 0}, {"b": False, "a": [Decimal("1.0"), 1]})
def test_the_server_and_the_sdk_agree_on_what_counts_as_a_change(before, after):
    assert exactjson.same(before, after) == edits.same(before, after)
    assert list(exactjson.differences(before, after)) == list(edits.differences(before, after))
