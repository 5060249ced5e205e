import operator
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core import placeholders
from core.errors import Invalid
from workflows.language import conditions

VALUES = {
    "n": 5,
    "d": Decimal("0.70"),
    "s": "5",
    "t": True,
    "z": None,
    "evil": "' OR 'a' == 'a",
    "big": 2**63 + 1,
}


def judge(condition):
    return conditions.evaluate(conditions.parse(condition), VALUES)


@pytest.mark.parametrize(
    ("condition", "result"),
    [
        ("{{n}} == 5.0", True),
        ("{{d}} > 0.7", False),
        ("{{d}}>=7e-1", True),
        ("{{big}} > 9223372036854775808", True),
        ("{{n}} > -1 and not {{t}}", False),
        ("{{t}} Or {{t}} AND false", True),
        ("({{t}} || {{t}}) && !true", False),
        ("NOT {{n}} > 9", True),
        ("{{s}} = '5' AND \"{{n}}x\" <> 'it\\'s'", True),
        ("{{z}} == null AND {{n}} != NULL", True),
        ("{{evil}} == 'b'", False),
        ("'{{evil}}' == 'b'", False),
    ],
)
def test_conditions(condition, result):
    assert judge(condition) is result


@pytest.mark.parametrize(
    ("condition", "complaint"),
    [
        ("true OR {{gone}} > 1", "missing"),
        ("false AND {{s}} > 1", "which is text, with 1, which is a number"),
        ("{{s}} != 5", "Cannot compare"),
        ("{{t}} == 1", "Cannot compare"),
        ("{{z}} != 5", "Cannot compare"),
        ("{{z}} < null", "cannot order"),
        ("{{n}}", "not true or false"),
        ("{{s}} == approve", "text in quotes"),
        ("{{n}} > 10,000", 'Did not expect ","'),
        ("1 < {{n}} < 9", 'Did not expect "<"'),
        ("({{t}}", "never closed"),
        ("{{n}} >", "ends where"),
        ("(" * 5000, "deeper"),
    ],
    ids=lambda text: text[:30],
)
def test_what_cannot_be_judged_is_an_error(condition, complaint):
    with pytest.raises(Invalid, match=complaint):
        judge(condition)


pieces = st.sampled_from(
    [*"()'\"!<>=\\ .-e1{}[]", "{{n}}", "{{s}}", "{{t}}", "{{", "}}", " AND ", "not", "null", "9e999"]
)


@given(st.lists(pieces, max_size=12).map("".join))
def test_any_text_gives_a_result_or_a_refusal(text):
    for read, kinds in [(judge, bool), (lambda text: placeholders.render(text, VALUES), str | int)]:
        try:
            result = read(text)
        except Invalid:
            continue
        assert isinstance(result, kinds)


class Written(NamedTuple):
    text: str
    truth: bool
    binds: int  # OR is 0, AND is 1, and anything else is 2.

    def within(self, binds):
        return self.text if self.binds >= binds else f"({self.text})"


COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
COMPARISONS |= {"=": operator.eq, "==": operator.eq, "!=": operator.ne, "<>": operator.ne}
NUMBERS = {"{{n}}": 5, "{{ d }}": Fraction(7, 10), "{{big}}": 2**63 + 1}
NUMBERS |= {text: Fraction(text) for text in ["5.0", "-5", "7e-1", "0.70000000000000000001", str(2**63)]}
TEXTS = {"{{s}}": "5", "{{evil}}": VALUES["evil"], "'5'": "5", '"{{n}} OR ("': "5 OR (", r"'\' \\'": "' \\"}


def comparisons(operands):
    def write(left, symbol, right, gap):
        truth = COMPARISONS[symbol](operands[left], operands[right])
        return Written(gap.join([left, symbol, right]), truth, 2)

    operand = st.sampled_from(list(operands))
    return st.builds(
        write, operand, st.sampled_from(list(COMPARISONS)), operand, st.sampled_from(["", " ", "\r\n"])
    )


def combined(left, word, right):
    if word.strip().lower() in ("not", "!"):
        return Written(word + left.within(2), not left.truth, 2)
    binds, verdict = (1, all) if word.strip().lower() in ("and", "&&") else (0, any)
    return Written(left.within(binds) + word + right.within(binds), verdict([left.truth, right.truth]), binds)


words = st.sampled_from([" AND ", " and ", "&&", " OR ", " Or ", " || ", "NOT ", "not ", "!"])
written = st.recursive(
    comparisons(NUMBERS) | comparisons(TEXTS),
    lambda inner: st.builds(combined, inner, words, inner),
    max_leaves=6,
)


@given(written)
def test_a_condition_agrees_with_exact_arithmetic_and_never_hides_a_missing_value(condition):
    assert judge(condition.text) is condition.truth

    for text in (f"{condition.text} OR {{{{gone}}}}", f"{condition.text} AND {{{{gone}}}}"):
        with pytest.raises(placeholders.Missing):
            judge(text)
