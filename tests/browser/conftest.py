import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

NAMES = ["chromium-headless-shell", "chromium", "chromium-browser"]  # The lightest first.
FLAGS = [
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def chromium():
    path = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, NAMES)), None)
    assert path, "Install Chromium, or name it in CHROMIUM."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def page(chromium):
    """Fails the test on a script error, a blocked script, a missing asset, or a request to another host."""
    context = chromium.new_context(viewport={"width": 1280, "height": 800})
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on(
        "console", lambda message: "Content Security Policy" in message.text and faults.append(message.text)
    )
    page.on("request", lambda r: r.url.startswith(("http://127.0.0.1:", "data:")) or faults.append(r.url))
    page.on("response", lambda r: "/static/" in r.url and r.status >= 400 and faults.append(r.url))
    yield page
    context.close()
    assert faults == []
