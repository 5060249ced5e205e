"""No released route, field, flag or SDK name disappears, and nothing more is asked of their users."""

import shutil

import pytest

from tests.release import releases
from tests.release.surface import Surface

pytestmark = pytest.mark.release


@pytest.fixture(scope="module")
def released(release):
    return Surface(release, release)


def test_todays_code_has_every_public_name_of_the_release(release, released):
    assert released.breaks_in(Surface(releases.TODAY, release)) == []


# A file of the release, a change to it, and what the check must then say.
DAMAGE = [
    ("reviews/urls.py", 'router.register("stops", controls.Stops)', "", "POST /api/v1/stops/lift: gone"),
    (
        "reviews/api/serializers.py",
        '"version", "void",',
        '"void",',
        "GET /api/v1/reviews/{} 200 votes[] version: gone",
    ),
    (
        "reviews/api/bodies.py",
        "    allow_retry =",
        "    retry =",
        "POST /api/v1/reviews/{}/decision body allow_retry: gone",
    ),
    (
        "workflows/api/serializers.py",
        "input = JSONObject(required=False)",
        "input = JSONObject()",
        "POST /api/v1/workflows/{}/runs body: now requires input",
    ),
    (
        "workflows/api/views.py",
        "    workflow = filters",
        "    name = filters",
        "GET /api/v1/runs query workflow: gone",
    ),
    (
        "workflows/services/runs.py",
        '"retry"',
        '"again"',
        "POST /api/v1/runs/{}/steps/{}/settle body resolution = retry: gone",
    ),
    ("operations/middleware.py", '"/readyz"', '"/ready"', "path /readyz: gone"),
    ("operations/metrics.py", '"calls_due"', '"calls"', "metric secondkey_calls_due: gone"),
    ("audit/management/commands/audit.py", '"--since"', '"--from"', "secondkey audit export --since: gone"),
    (
        "config/settings/product.py",
        '"SECONDKEY_MAX_BATCH"',
        '"SECONDKEY_BATCH"',
        "server variable SECONDKEY_MAX_BATCH: gone",
    ),
    ("tools/configuration.py", "    identity =", "    same =", "configuration tools[] identity: gone"),
    ("reviews/policy/document.py", "    urgent =", "    first =", "policy rules[] urgent: gone"),
    ("workflows/language/schema.py", '"join":', '"merge":', "workflow steps[] (http) join: gone"),
    (
        "reviews/services/deadlines.py",
        '"review.postponed"',
        '"review.delayed"',
        "webhook review.postponed: gone",
    ),
    ("reviews/services/claims.py", '"not_your_claim"', '"other_claim"', "error not_your_claim: gone"),
    (
        "sdk/src/secondkey/claude_code/cli.py",
        "secondkey-hook policy",
        "secondkey-hook rules",
        "secondkey-hook policy: gone",
    ),
    ("sdk/src/secondkey/mcp/cli.py", '"--elicit"', '"--ask"', "secondkey-mcp --elicit: gone"),
    ("sdk/src/secondkey/client.py", "def get_run(", "def read_run(", "secondkey.Client.get_run: gone"),
    (
        "sdk/src/secondkey/async_client.py",
        "through_pauses",
        "pauses",
        "secondkey.AsyncClient.wait_for_run(through_pauses): gone",
    ),
    ("sdk/src/secondkey/__init__.py", '    "Finding",\n', "", "secondkey.Finding: gone"),
    (
        "sdk/src/secondkey/pydantic_ai.py",
        "class Approvals",
        "class Asking",
        "secondkey.pydantic_ai.Approvals: gone",
    ),
]


def test_the_check_names_each_kind_of_break(release, released, tmp_path):
    copy = shutil.copytree(release.source, tmp_path / "damaged", ignore=shutil.ignore_patterns(".venv"))
    for path, old, new, _ in DAMAGE:
        (copy / path).write_text((copy / path).read_text().replace(old, new))

    breaks = released.breaks_in(Surface(release._replace(source=copy), release))

    assert [expected for *_, expected in DAMAGE if expected not in breaks] == []


def test_a_clone_without_the_release_fails_and_says_why(tmp_path):
    with pytest.raises(pytest.fail.Exception, match="git fetch --unshallow"):
        releases.install("0" * 40, tmp_path)
