from datetime import UTC, datetime
from decimal import Decimal

import pytest
from cel_expr_python import cel as library
from hypothesis import given
from hypothesis import strategies as st

from core import cel

ARGS = {"paid": Decimal("84.20"), "zero": 0, "part": Decimal("20.10"), "name": "a", "items": [1, 2, 3]}
NOW = datetime(2030, 1, 1, tzinfo=UTC)
money = st.integers(-(10**9), 10**9) | st.decimals(-(10**9), 10**9, places=2)


def value(source, **args):
    return cel.Expression(source).value(cel.Bindings({"args": args or ARGS, "now": NOW}))


@pytest.mark.parametrize(
    "source",
    [
        "84.20 <= args.paid - args.zero",
        "args.paid - args.part == 64.10",
        "0.1 + 0.2 == 0.3",
        "args.paid * 3 == 252.6 && 0.3 / 0.1 == 3 && 599 / 100.0 == 5.99",
        "args.paid * 1.1 <= 100 && size(args.items) * 1.1 == 3.3",
        "args.items.all(pair, pair * 0.1 + pair * 0.2 == pair * 0.3)",
        "double('84.20') <= 500 && double(args.zero) == 0 && double(args.paid) in [1, 84.2]",
        "{'left': args.paid - 84}.left == 0.2",
        " + ".join(["0.1"] * 20) + " == 2",
    ],
)
def test_money_adds_up(source):
    assert value(source) is True


@given(money, money, st.integers(0, 1000))
def test_sums_and_multiples_of_money_are_exact(a, b, count):
    assert value("args.a - args.b == args.c", a=a, b=b, c=a - b)
    assert value("args.a * args.n + args.b == args.c", a=a, b=b, n=count, c=a * count + b)
    assert not value("args.c <= args.a - args.b", a=a, b=b, c=a - b + Decimal("0.01"))


@pytest.mark.parametrize(
    "source",
    [
        "599 / 100",
        "-7 / 2 + 7 % 2",
        "1.0 / 3.0 * 3.0",
        "-1.0 / 0.0",
        "1e308 * 10.0",
        "type(1u + 2u) == uint",
        "args.name + '-_+_' + args.name",
        "b'a' + b'b'",
        "type(double(1)) == double",
        "args.items + args.items + [4]",
        "args.items.map(x, x * 2 + 1).filter(x, x > 3)",
        "(now - duration('90m') + duration('1ns')) - now == duration('-5399999999999ns')",
        " + ".join(["1"] * 30),
    ],
)
def test_what_cel_could_calculate_keeps_its_value(source):
    plain = library.NewEnv(variables={"args": library.Type.DYN, "now": library.Type.TIMESTAMP})

    expected = (
        plain.compile(source).eval(data={"args": ARGS | {"paid": 0, "part": 0}, "now": NOW}).plain_value()
    )

    assert (value(source), type(value(source))) == (expected, type(expected))


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("1 / args.zero", "divide by zero"),
        ("9223372036854775807 + 1", "overflow"),
        ("args.name + 1.5", r"do not go together: _\+_\(string, double\)"),
        ("args.piad - 1", 'no field "piad"'),
        ("'a' * 2", "no matching overload"),
    ],
)
def test_errors_stay_errors(source, said):
    with pytest.raises(cel.CelError, match=said):
        value(source)


@pytest.mark.parametrize("source", ["args.paid - 1", "double(args.paid)"])
def test_a_number_is_not_a_condition(source):
    with pytest.raises(cel.CelError, match="true or false"):
        cel.Expression(source, condition=True)


def test_an_expression_knows_which_facts_it_reads():
    source = "facts.order.paid > facts['limit'] && args.facts.x != 'facts.y'"

    assert cel.Expression(source).facts == {"order", "limit"}
