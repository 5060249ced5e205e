import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core import placeholders

# Each would be expanded, or refused, if it were read as a template.
data = st.sampled_from(["{{v}}", "{{", "\\{{v}}", "", 0, False, None, [], {"a": ["{{v}}"]}])
paths = st.lists(st.sampled_from(["a", "b-c", "é", "007", "items", "__class__", 0, 2]), max_size=4)


def holding(value, path):
    for part in reversed(path):
        value = {part: value} if isinstance(part, str) else [*["other"] * part, value]
    return {"v": value}


def placeholder(path, gap=""):
    inside = "".join(f".{part}" if isinstance(part, str) else f"[{part}]" for part in path)
    return "{{" + f"{gap}v{inside}{gap}" + "}}"


@given(data, paths, st.sampled_from(["", " ", "\t"]))
def test_a_lone_placeholder_gives_the_very_value_at_its_path(value, path, gap):
    rendered = placeholders.render({"{{v}}": [placeholder(path, gap)]}, holding(value, path))

    assert rendered["{{v}}"][0] is value


@given(data, paths, st.sampled_from(["gone", "__class__", "keys", 1]))
def test_a_path_that_goes_past_the_data_is_missing(value, path, further):
    text, values = placeholder([*path, further]), holding(value, path)

    with pytest.raises(placeholders.Missing):
        placeholders.render(text, values)
    assert placeholders.render(text, values, missing=str) == text


@given(data, st.lists(st.text("{}\\v. \n", max_size=6), min_size=2, max_size=4))
def test_escaped_text_stays_as_it_is_and_data_is_never_expanded(value, literals):
    # The bar keeps a literal's last backslash from escaping the placeholder after it.
    template = "|{{v}}".join(literal.replace("{{", "\\{{") for literal in literals)
    shown = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))

    assert placeholders.render(template, {"v": value}) == f"|{shown}".join(literals)
    assert len(placeholders.references(template)) == len(literals) - 1
