from contextlib import ExitStack
from functools import cache

import pytest

from tests.release import releases
from tests.release.writing import Written


@pytest.fixture(scope="session", params=releases.FORMATS, ids="format-{}".format)
def release(request, tmp_path_factory):
    return releases.install(releases.FORMATS[request.param], tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="session")
def written_on(release, tmp_path_factory):
    """Gives what the release wrote on a backend. It writes once for each."""
    with ExitStack() as cleanup:
        yield cache(
            lambda backend: Written(release, backend, tmp_path_factory.mktemp(backend) / "site", cleanup)
        )
