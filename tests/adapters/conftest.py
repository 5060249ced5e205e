import os
import secrets
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.desk import Desk

os.environ |= {
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}


@pytest.fixture
def desk(shared_site, monkeypatch):
    """The reviewer's side. The SDK and its commands find the server through the environment."""
    monkeypatch.setenv("SECONDKEY_URL", shared_site.url)
    monkeypatch.setenv("SECONDKEY_KEY", shared_site.keys["support-bot"])
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return Desk(shared_site)


@pytest.fixture
def order():
    """One of its own for each test, since a rejection is remembered."""
    return secrets.token_hex(4)


@pytest.fixture
def later(desk):
    with ThreadPoolExecutor() as pool:
        yield pool.submit
        desk.cancel_all()  # So that a test which has failed does not wait on.
