import re

import pytest

from core import documents
from tests.support.site import ROOT

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            file = page.parent / target if target else page
            headings = re.findall(r"(?m)^#+ (.*)", file.read_text()) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            if not file.exists() or (anchor and anchor not in anchors):
                broken.append((page.name, target, anchor))

    assert broken == []


def test_the_manuals_index_lists_every_page():
    index = (ROOT / "docs/README.md").read_text()

    assert [page.name for page in PAGES if page.name != "README.md" and f"({page.name})" not in index] == []


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```yaml" in page.read_text()], ids=lambda page: page.name
)
def test_every_yaml_example_can_be_applied(apply, tmp_path, page):
    people = [{"username": name} for name in ("ops", "sam")]
    apply({"roles": ["finance", "security"], "users": people, "agents": [{"name": "support-bot"}]})

    for example in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL):
        if "definition" in (content := documents.parse(example)):
            (tmp_path / f"{content['name']}.yaml").write_text(example)
        else:
            assert re.match("created|changed policy", apply(example))


def test_every_setting_is_documented():
    settings = set(
        re.findall(
            r'"(SECONDKEY_\w+)"', "".join(file.read_text() for file in ROOT.glob("config/settings/*.py"))
        )
    )

    assert settings <= set(re.findall(r"SECONDKEY_\w+", "".join(page.read_text() for page in PAGES)))
