import tomllib

from secondkey_server.imports import PACKAGES
from tests.support.own_modules import check_own_modules_run
from tests.support.site import ROOT


def test_a_users_modules_may_share_their_names_with_the_servers_packages(new_site, backend):
    check_own_modules_run(new_site(backend))


def test_the_demos_functions_are_found_beside_a_users_config(new_site, tmp_path):
    (tmp_path / "config.py").write_text("raise RuntimeError('Not for the server')")
    code = """
from tools.runners import base, python
print(python.run("config.demo.functions:score_risk", base.Invocation({"text": "Hello"}, "key", 5)))
"""

    assert "risk" in new_site(PYTHONPATH=str(tmp_path)).run("shell", "-v0", "-c", code).stdout


def test_every_package_in_the_wheel_is_kept_apart_from_a_users_modules():
    build = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    shipped = {name for name in build["targets"]["wheel"]["only-include"] if "secondkey" not in name}

    assert shipped - {"templates"} <= set(PACKAGES)
