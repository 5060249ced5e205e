import sqlite3

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from core import exactjson
from core.outbound import Refused
from tools.runners import sql
from tools.runners.base import Invocation

texts = st.lists(st.sampled_from([*"'\";?\\é😀\n", "--", "$1", "%s", "007", " OR 1=1"]), max_size=4).map(
    "".join
)
decimals = st.decimals(-(10**9), 10**9, places=4).map(lambda number: exactjson.parse(str(number)))
scalars = texts | st.integers(-(2**63), 2**63 - 1) | decimals | st.none()


@pytest.fixture(scope="module")
def select(tmp_path_factory):
    file = tmp_path_factory.mktemp("sql") / "empty.db"
    sqlite3.connect(file).close()

    def run(columns, params):
        call = Invocation({"query": f"SELECT {columns}", "params": params}, key="", timeout=30)
        return sql.run(f"sqlite:///{file}", call)["rows"][0]

    return run


@given(st.lists(scalars, min_size=1, max_size=12), st.lists(st.integers(0, 11), min_size=1, max_size=4))
@example(list(range(12)), [9, 0, 10, 0])
def test_each_parameter_arrives_unchanged_where_its_number_stands(select, params, picks):
    picks = [pick % len(params) for pick in picks]
    columns = ", ".join(f"${pick + 1} AS c{n}" for n, pick in enumerate(picks))

    row = select(f"'$1' AS quoted, {columns} -- $99", params)

    assert list(row.values()) == ["$1", *(params[pick] for pick in picks)]


@pytest.mark.parametrize("text", [str(2**63), "1e999", "-1e999", "1e-999", "[1]", '{"a": 1}', r'"\ud800"'])
def test_a_value_that_sqlite_cannot_hold_is_refused_and_not_changed(select, text):
    with pytest.raises(Refused):
        select("$1 > 0", [exactjson.parse(text, escape=True)])


@pytest.mark.parametrize("marker", ["$0", "$2", "?", ":name", "%s"])
def test_a_marker_with_no_parameter_is_refused_and_not_read_as_null(select, marker):
    with pytest.raises(Refused):
        select(marker, [1])


def test_columns_that_differ_only_in_letter_case_keep_their_own_values(select):
    assert select("$1 AS id, $2 AS ID", [1, 2]) == {"id": 1, "ID": 2}
