"""Installs outside the checkout. The git URL installs the last commit, not the working tree."""

import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.own_modules import check_own_modules_run
from tests.support.site import ROOT
from tests.support.waiting import until

pytestmark = pytest.mark.packaging

UV = Path(sys.executable).with_name("uv")


def wheel_of(project, folder):
    subprocess.run([UV, "build", "--quiet", "--out-dir", folder / "dist", project], check=True)
    return next(folder.glob("dist/*.whl"))


def install(requirement, folder):
    subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, folder / "venv"], check=True)
    subprocess.run(
        [UV, "pip", "install", "--quiet", "--python", folder / "venv", requirement], check=True, cwd=folder
    )
    return folder / "venv/bin"


def test_the_wheel_runs_the_demo_and_a_users_modules_that_share_its_packages_names(tmp_path, new_site):
    command = install(wheel_of(ROOT, tmp_path), tmp_path) / "secondkey"

    check_the_demo_has_its_styles_and_templates(new_site(command=command))
    check_own_modules_run(new_site(command=command))


def test_an_install_from_git_runs_the_demo(tmp_path, new_site):
    command = install(f"git+{ROOT.as_uri()}", tmp_path) / "secondkey"

    check_the_demo_has_its_styles_and_templates(new_site(command=command))


def check_the_demo_has_its_styles_and_templates(site):
    site.serve(command="demo")

    with httpx.Client(base_url=site.url, follow_redirects=True) as browser:
        login = browser.get("/")
        form = {"username": "demo", "password": re.search(r"Password: (\S+)", site.log())[1]}
        browser.post(login.url, data=form | {"csrfmiddlewaretoken": browser.cookies["csrftoken"]})
        link = until(lambda: re.search(r"/admin/reviews/review/[0-9a-f-]{36}/", browser.get("/admin/").text))[
            0
        ]
        page = browser.get(link).text
        assets = re.findall(r'"(/static/[^"]+)"', page + browser.get("/api/docs").text)

        assert "Your decision" in page
        assert "/static/core/secondkey.css" in assets
        assert [asset for asset in assets if browser.get(asset).status_code != 200] == []
    until(lambda: list(site.folder.glob("home/mail/*.eml")))
    site.kill()


def test_the_sdk_installs_typed_and_without_django(tmp_path):
    scripts = install(wheel_of(ROOT / "sdk", tmp_path), tmp_path)

    subprocess.run([scripts / "python", "-c", "from secondkey import Gate"], check=True, cwd=tmp_path)

    for command in (["secondkey-hook", "policy"], ["secondkey-mcp", "--help"]):
        subprocess.run([scripts / command[0], command[1]], check=True, cwd=tmp_path)
    assert list(scripts.parent.glob("lib/*/site-packages/secondkey/py.typed"))
    assert not list(scripts.parent.glob("lib/*/site-packages/django"))
