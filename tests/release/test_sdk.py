import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.release import releases
from tests.support.site import COMMAND

pytestmark = pytest.mark.release


def test_the_releases_sdk_tests_pass_against_todays_server(release, tmp_path):
    releases.sync(release.source)  # Now with what its tests need.
    shutil.copy(
        Path(__file__).with_name("released_sdk.py"), release.source / "tests/sdk/test_todays_server.py"
    )

    done = subprocess.run(
        [release.scripts / "pytest", "--quiet", "--tb=short", "--basetemp", tmp_path / "sites", "tests/sdk"],
        cwd=release.source,
        env=os.environ | {"TODAYS_COMMAND": str(COMMAND), "PYTEST_ADDOPTS": ""},
    )

    assert done.returncode == 0
