import re

import pytest

from tests.support import commands
from tests.support.site import ROOT

RECIPES = dict(
    re.findall(r"^## ([^\n]*).*?```yaml\n(.*?)```", (ROOT / "docs/cookbook.md").read_text(), re.S | re.M)
)


@pytest.mark.parametrize("title", RECIPES)
def test_each_recipe_applies_without_a_warning_and_passes_its_own_cases(title, apply, reviewer):
    recipe = RECIPES[title]

    assert "Warning" not in apply(recipe)
    assert commands.run("policy", "test") == f"{recipe.count('expect:')} passed, 0 failed\n"
    assert {"allow", "review"} <= set(re.findall(r"expect: (\w+)", recipe))
