import tomllib

from secondkey_server.imports import PACKAGES
from tests.support.own_modules import check_own_modules_run
from tests.support.site import ROOT


def test_a_users_modules_may_share_their_names_with_the_servers_packages(new_site, backend):
    check_own_modules_run(new_site(backend))


def test_every_package_in_the_wheel_is_kept_apart_from_a_users_modules():
    build = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    shipped = {name for name in build["targets"]["wheel"]["only-include"] if "secondkey" not in name}

    assert shipped - {"templates"} <= set(PACKAGES)
