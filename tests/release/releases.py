"""Released versions, taken from git history and installed from their own lock files."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.site import ROOT

FORMATS = {1: "8713cfc"}  # To guard another release, add its commit.

UV = Path(sys.executable).with_name("uv")


class Version(NamedTuple):
    source: Path
    scripts: Path


TODAY = Version(ROOT, Path(sys.executable).parent)


def install(commit, folder):
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.fail(
            f'The release check needs the commit {commit}. In a shallow clone, run "git fetch --unshallow".\n'
            f"git said: {archive.stderr.decode()}",
            pytrace=False,
        )
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    sync(folder, "--no-dev", "--compile-bytecode")
    return Version(folder, folder / ".venv/bin")


def sync(folder, *options):
    subprocess.run(
        [UV, "sync", "--frozen", "--quiet", "--python", sys.executable, *options],
        cwd=folder,
        env=os.environ | {"UV_PROJECT_ENVIRONMENT": str(folder / ".venv")},
        check=True,
    )
