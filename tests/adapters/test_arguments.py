"""One function has the same arguments and edits through the decorator and each framework."""

import subprocess
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from uuid import UUID, uuid4

import pytest
from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    HttpUrl,
    RootModel,
    SecretStr,
    WithJsonSchema,
    model_validator,
)

from secondkey import Gate, UnusableEdit, durations, values
from secondkey.testing import FakeSecondkey
from tests.adapters.drivers import DRIVERS, Decorated, OpenAI

WAYS = DRIVERS | {"Decorated": Decorated}
MASK = "**********"
ONE, TWO = UUID(int=1), UUID(int=2)
LEFT_OUT = object()


class Speed(Enum):
    SLOW = "slow"
    FAST = "fast"


class Line(BaseModel):
    price: Decimal = Field(gt=0)
    tax_code: str = Field("A", alias="taxCode")


class Login(BaseModel):
    host: str
    password: SecretStr = Field(min_length=12)


class Range(BaseModel):
    low: int
    high: int

    @model_validator(mode="after")
    def is_ordered(self):
        if self.low > self.high:
            raise ValueError("low is above high")
        return self


@dataclass
class Parcel:
    weight: Decimal
    on: date = date(2026, 1, 2)


class Row(NamedTuple):
    annotation: object
    sent: object
    shown: object
    edit: object
    received: object  # After the edit.
    refused: object = None  # An edit that the reviewer is told to correct.
    default: object = LEFT_OUT


def line(price, code="A"):
    return Line(price=price, taxCode=code)


def shown_line(price, code="A"):
    return {"price": price, "tax_code": code}


TABLE = {
    "decimal": Row(Decimal, "20.5", Decimal("20.5"), Decimal("7.25"), Decimal("7.25"), "7"),
    "whole number": Row(int, "100", 100, 7, 7, Decimal("7.5")),
    "default": Row(str, LEFT_OUT, "EUR", "USD", "USD", 5, default="EUR"),
    "annotated": Row(Annotated[Decimal, Field(gt=0, le=2000)], 20, 20, 2000, Decimal(2000), -5),
    "field": Row(Decimal, 20, 20, Decimal("0.5"), Decimal("0.5"), 2001, default=Field(gt=0, le=2000)),
    "field default": Row(int, LEFT_OUT, 3, 4, 4, 0, default=Field(3, ge=1)),
    "cents": Row(
        Annotated[Decimal, Field(decimal_places=2)], 1, 1, Decimal("1.01"), Decimal("1.01"), Decimal("1.001")
    ),
    "optional": Row(Annotated[Decimal, Field(gt=0)] | None, LEFT_OUT, None, 5, Decimal(5), -5, default=None),
    "loose none": Row(int, LEFT_OUT, None, 5, 5, "5", default=None),
    "union": Row(int | str, 5, 5, "all", "all", True),
    "literal": Row(Literal["a", "b"], "a", "a", "b", "b", "c"),
    "url": Row(
        HttpUrl, "https://a.test", "https://a.test/", "https://b.test", HttpUrl("https://b.test"), "b"
    ),
    "timedelta": Row(timedelta, "PT90M", "PT1H30M", "P2D", timedelta(days=2), "soon"),
    "datetime": Row(
        datetime,
        "2026-01-02T03:04:05Z",
        "2026-01-02T03:04:05+00:00",
        "2026-02-03T00:00:00Z",
        datetime(2026, 2, 3, tzinfo=UTC),
        "Monday",
    ),
    "uuid": Row(UUID, ONE.hex, str(ONE), str(TWO), TWO, "2"),
    "path": Row(Path, "a/b", "a/b", "c", Path("c"), 1),
    "bytes": Row(bytes, "hi", "hi", "ho", b"ho", 1),
    "enum": Row(Speed, "slow", "slow", "fast", Speed.FAST, "warp"),
    "set": Row(set[Speed], ["slow"], ["slow"], ["fast", "slow"], {Speed.FAST, Speed.SLOW}, ["warp"]),
    "model": Row(
        Line,
        {"price": "2", "taxCode": "B"},
        shown_line(2, "B"),
        shown_line(3, "C"),
        line(3, "C"),
        shown_line(0),
    ),
    "new model": Row(Line | None, None, None, shown_line(3, "C"), line(3, "C"), {"price": 3}),
    "models": Row(list[Line], [], [], [shown_line(3, "C")], [line(3, "C")], [shown_line(-1)]),
    "dataclass": Row(
        Parcel,
        {"weight": "1.5"},
        {"weight": Decimal("1.5"), "on": "2026-01-02"},
        {"weight": 2, "on": "2026-03-04"},
        Parcel(Decimal(2), date(2026, 3, 4)),
        {"weight": 2},
    ),
    "number keys": Row(dict[int, Decimal], {"1": "2"}, {"1": 2}, {"3": 4}, {3: Decimal(4)}, {"1": "x"}),
    "secret": Row(SecretStr, "hush-hush-hush", MASK, "another", SecretStr("another"), 5),
    "nested secret": Row(
        list[Login],
        [{"host": "a", "password": "hush-hush-hush"}],
        [{"host": "a", "password": MASK}],
        [{"host": "b", "password": MASK}],
        [Login(host="b", password="hush-hush-hush")],
        [{"host": "b", "password": "short"}],
    ),
}


@pytest.fixture(params=WAYS)
def driver(request, tmp_path):
    driver = WAYS[request.param](tmp_path)
    if isinstance(driver, OpenAI):
        agent = driver.agent
        driver.agent = lambda: agent(strict_mode=False)
    return driver


def taking(driver, annotation, default=LEFT_OUT):
    """Gives the driver a tool with a parameter like this. Returns the list of what it receives."""
    received = []

    def refund(order_id: str, value) -> str:
        """Refund an order."""
        received.append(value)
        return "Done."

    refund.__annotations__["value"] = annotation
    refund.__defaults__ = None if default is LEFT_OUT else (default,)
    driver.refund = refund
    return received


def call_of(row, order):
    return {"order_id": order} | ({} if row.sent is LEFT_OUT else {"value": row.sent})


@pytest.mark.parametrize("name", TABLE)
def test_policy_sees_the_same_arguments_and_only_a_valid_edit_arrives(driver, desk, later, order, name):
    row = TABLE[name]
    received = taking(driver, row.annotation, row.default)
    told = later(driver.start, call_of(row, order))
    review = desk.next()
    assert review["arguments"] == {"order_id": order, "value": row.shown}

    refusal = desk.rita.approve(review, arguments={"order_id": order, "value": row.refused}).expect(400)
    desk.approve(review, value=row.edit)

    assert refusal["errors"][0]["path"].startswith("arguments.value")
    assert "Done." in told.result()
    assert (received, type(received[0])) == ([row.received], type(row.received))
    assert desk.outcomes() == ["succeeded"]


@pytest.mark.parametrize("name", TABLE)
def test_an_edit_of_another_argument_leaves_the_value_alone(driver, tmp_path, name):
    row = TABLE[name]
    received = taking(driver, row.annotation, row.default)

    with FakeSecondkey() as people:
        people.approve()
        driver.start(call_of(row, "A-1"))
        people.edit(order_id="A-3")
        driver.folder = tmp_path / "second"
        driver.folder.mkdir()
        driver.start(call_of(row, "A-2"))

    assert received[0] == received[1]
    assert values.to_json(received[1], "value") == row.shown


def test_a_secret_reaches_the_function_and_never_the_server(driver, desk, later, order):
    received = taking(driver, Annotated[SecretStr, Field(min_length=12)])
    told = later(driver.start, {"order_id": order, "value": "hush-hush-hush"})

    desk.approve(order_id="other")

    told.result()
    assert received[0].get_secret_value() == "hush-hush-hush"
    assert "hush" not in str(desk.reviews())


@pytest.mark.parametrize("edit", [{}, {"order_id": "A-2"}])
def test_a_generated_default_runs_as_it_was_shown(driver, edit):
    received = taking(driver, UUID, Field(default_factory=uuid4))

    with FakeSecondkey() as people:
        people.edit(**edit)
        driver.start({"order_id": "A-1"})

    assert received == [UUID(people.reviews[0].arguments["value"])]


@pytest.mark.parametrize(("edit", "amount"), [({"order_id": "A-2"}, 200), ({"value": 3}, 3)])
def test_a_validator_never_changes_an_approved_value(driver, edit, amount):
    received = taking(driver, Annotated[int, AfterValidator(lambda euros: euros * 100)])

    with FakeSecondkey() as people:
        people.edit(**edit)
        driver.start({"order_id": "A-1", "value": 200 if isinstance(driver, Decorated) else 2})

    assert received == [amount] == [people.reviews[0].arguments["value"]]


def test_an_edit_that_only_a_validator_can_refuse_runs_nothing(driver):
    received = taking(driver, Range)

    with FakeSecondkey() as people:
        people.edit(value={"low": 9, "high": 2})
        try:
            told = driver.start({"order_id": "A-1", "value": {"low": 1, "high": 2}})
        except UnusableEdit as error:
            told = str(error)

    assert "low is above high" in told
    assert (received, people.reviews[0].state) == ([], "cancelled")


def test_nobody_is_asked_about_a_call_that_breaks_a_limit(driver):
    received = taking(driver, Annotated[Decimal, Field(gt=0)])

    with FakeSecondkey() as people:
        try:
            told = driver.start({"order_id": "A-1", "value": -5})
        except ValueError as error:
            told = str(error)

    # The OpenAI SDK keeps the cause to itself, in case it quotes the value.
    assert ("invalid arguments" if isinstance(driver, OpenAI) else "greater than 0") in told
    assert (received, people.reviews) == ([], [])


def test_an_aliased_parameter_is_shown_by_its_name_and_can_be_edited(driver):
    received = taking(driver, Annotated[int, Field(alias="theValue", gt=0)])
    key = "value" if isinstance(driver, Decorated) or hasattr(driver, "mode") else "theValue"

    with FakeSecondkey() as people:
        people.edit(value=3)
        driver.start({"order_id": "A-1", key: 2})

    assert (people.reviews[0].original_arguments, received) == ({"order_id": "A-1", "value": 2}, [3])


def test_a_model_as_the_only_parameter_has_its_limits_and_takes_an_edit(driver, desk, later, order):
    def refund(item: Line) -> str:
        """Refund an order."""
        return f"{item.price!r} {item.tax_code}"

    driver.refund, sent = refund, {"price": 2, "taxCode": order}
    told = later(driver.start, sent if type(driver).__name__ == "Pydantic" else {"item": sent})

    desk.rita.approve(desk.next(), arguments={"item": shown_line(0)}).expect(400)
    desk.approve(item=shown_line(3, "C"))

    assert "Decimal('3') C" in told.result()


@pytest.mark.parametrize("way", ["Decorated", "OpenAI", "Pydantic"])  # LangChain passes only keywords.
def test_positional_only_and_variadic_parameters_take_an_edit(desk, later, tmp_path, order, way):
    def refund(order_id: str, /, *amounts: Annotated[Decimal, Field(gt=0)], **fees: Decimal) -> str:
        return repr((order_id, amounts, fees))

    driver = WAYS[way](tmp_path)
    driver.refund, sent = refund, {"order_id": order, "amounts": ["1"]}
    if way == "Decorated":
        told = later(Gate().requires_approval(refund), order, "1", post="2")
    elif way == "OpenAI":
        told = later(driver.start, sent | {"fees": {"post": "2"}}, agent=driver.agent(strict_mode=False))
    else:
        told = later(driver.start, sent | {"post": "2"})
    review = desk.next()
    assert review["arguments"] == {"order_id": order, "amounts": [1], "post": 2}

    for bad in ({"amounts": [0]}, {"tax": "much"}):
        desk.rita.approve(review, arguments=review["arguments"] | bad).expect(400)
    desk.approve(order_id="B", amounts=[3, 4], tax=5)

    assert repr(("B", (Decimal(3), Decimal(4)), {"post": Decimal(2), "tax": Decimal(5)})) in told.result()


def test_a_schema_that_the_server_refuses_turns_editing_off(driver, desk, later, order, caplog):
    received = taking(driver, Annotated[int, WithJsonSchema({"maximum": "ten"})])
    told = later(driver.start, {"order_id": order, "value": 5})
    review = desk.next()

    refusal = desk.rita.approve(review, arguments={"order_id": order, "value": 500}).expect(400)
    desk.approve(review)

    told.result()
    assert (refusal["code"], received) == ("not_editable", [5])
    assert "cannot be edited" in review["instructions"]
    assert "The server refused its schema" in caplog.text


def test_a_secret_is_never_given_to_another_item_of_a_list(tmp_path):
    driver = Decorated(tmp_path)
    received = taking(driver, list[Login])
    logins = [Login(host=host, password=host * 12) for host in "ab"]

    with FakeSecondkey() as people:
        people.edit(value=[{"host": "b", "password": MASK}])
        driver.start({"order_id": "A-1", "value": logins})
        people.edit(value=[{"host": "b2", "password": MASK}])
        with pytest.raises(UnusableEdit, match="which secret"):
            driver.start({"order_id": "A-2", "value": logins})

    assert received == [logins[1:]]


def test_the_decorator_passes_on_a_value_that_its_annotation_does_not_describe(desk, later, order):
    @Gate().requires_approval
    def refund(order_id: str, count: str, amount: Decimal, db: "Missing" = None):  # noqa: F821
        return count, amount

    result = later(refund, order, 5, 1.5)
    desk.approve(count=6)

    assert repr(result.result()) == "(6, 1.5)"


@pytest.mark.parametrize("annotation", [dict, dict[str, Any], Mapping[str, object] | None])
def test_what_is_not_declared_keeps_the_type_that_it_had(tmp_path, annotation):
    driver = Decorated(tmp_path)
    received = taking(driver, annotation)
    value = {"price": Decimal("1.5"), "days": [date(2026, 1, 2)], "force": False}

    with FakeSecondkey() as people:
        people.edit(value={"price": Decimal("2.50"), "days": ["2026-03-04"], "force": False})
        driver.start({"order_id": "A-1", "value": value})
        people.edit(value=value | {"force": "false"})
        with pytest.raises(UnusableEdit, match="cannot become text"):
            driver.start({"order_id": "A-2", "value": value})

    assert repr(received) == repr([{"price": Decimal("2.50"), "days": [date(2026, 3, 4)], "force": False}])


@pytest.mark.parametrize(
    ("annotation", "given", "edit", "edited"),
    [
        (int, True, False, False),
        (float, Decimal("0.10000000000000000001"), 3, Decimal(3)),
        (Iterable[int], [1], [2], [2]),
        (RootModel[list[int]], RootModel[list[int]]([1]), {"root": [2]}, RootModel[list[int]]([2])),
        (list[str], ["a"], ["a", MASK], ["a", MASK]),
        (5, 1, 2, 2),
    ],
)
def test_the_decorator_copes_with_unusual_values(tmp_path, annotation, given, edit, edited):
    driver = Decorated(tmp_path)
    received = taking(driver, annotation)

    with FakeSecondkey() as people:
        people.approve(), people.edit(value=edit)
        for order in "AB":
            driver.start({"order_id": order, "value": given})

    assert repr(received) == repr([given, edited])


def test_the_decorator_needs_no_pydantic():
    program = """
import sys
sys.modules["pydantic"] = None
from datetime import timedelta
from secondkey import Gate
from secondkey.testing import FakeSecondkey

def wait(within: timedelta, until: timedelta | None = None):
    print(within, until)

with FakeSecondkey() as people:
    people.edit(within="PT2H", until="PT3H")
    Gate().requires_approval(wait)(timedelta(hours=1))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "2:00:00 3:00:00\n"


def test_the_decorator_rejoins_its_review_though_a_default_was_generated_anew(desk, later, order):
    def refund(amount: int, reference: UUID = Field(default_factory=uuid4)):  # noqa: B008
        return reference

    gated = Gate().requires_approval(idempotency_key=order)(refund)
    calls = [later(gated, 5) for _ in range(2)]
    shown = desk.approve()["arguments"]["reference"]

    assert [each.result() for each in calls if not each.exception()] == [UUID(shown)]
    with pytest.raises(Exception, match="idempotency_key_reused"):
        gated(6)


@pytest.mark.parametrize("seconds", [0, 10, 0.000001, -90.5, 86400 * 400 + 3600])
def test_a_duration_reads_back_exactly(seconds):
    assert durations.from_text(durations.to_text(timedelta(seconds=seconds))) == timedelta(seconds=seconds)
