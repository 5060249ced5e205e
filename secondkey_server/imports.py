"""Lets a user's `tools.py` or `config/` live in one process with the server's packages of those names.

The server's packages keep their names. The user's `tools` is loaded as `secondkey_server.user.tools`,
and that is what the user's own code gets when it imports `tools`. Without such a clash, nothing is changed.
"""

import builtins
import importlib
import site
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

import django

from secondkey_server import user

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = [
    *(
        "accounts",
        "attachments",
        "audit",
        "calls",
        "config",
        "core",
        "gateway",
        "insights",
        "marketplace",
        "notifications",
    ),
    *("observations", "operations", "reviews", "slack_app", "tools", "workflows"),
]

_clashes: set[str] = set()
_plain_import, _plain_import_module = builtins.__import__, importlib.import_module


def keep_apart() -> None:
    """Call this before importing any package of the server."""
    if _clashes:
        return
    user.__path__[:] = [entry for entry in sys.path if Path(entry).resolve() != ROOT]
    _clashes.update(name for name in PACKAGES if PathFinder.find_spec(name, user.__path__))
    if _clashes:
        sys.meta_path.insert(0, _ServerFinder())
        builtins.__import__, importlib.import_module = _import, _import_module


def user_name(module: str) -> str:
    """The name under which the module that a user calls `module` is loaded."""
    return f"{user.__name__}.{module}" if module.partition(".")[0] in _clashes else module


class _ServerFinder:
    """Finds the server's package, even where the user's comes first on the path."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [str(ROOT)]) if name in _clashes else None


def _import(
    name: str,
    globals: Mapping[str, Any] | None = None,
    locals: Mapping[str, Any] | None = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> ModuleType:
    if level or user_name(name) == name or not _is_user_code(globals or sys._getframe(1).f_globals):
        return _plain_import(name, globals, locals, fromlist, level)
    module = _plain_import(user_name(name), globals, locals, fromlist)
    # "import tools.refunds" binds "tools".
    return module if fromlist else sys.modules[user_name(name.partition(".")[0])]


def _import_module(name: str, package: str | None = None) -> ModuleType:
    is_users = _is_user_code(sys._getframe(1).f_globals)
    return _plain_import_module(user_name(name) if is_users else name, package)


def _is_user_code(namespace: Mapping[str, Any]) -> bool:
    top, file = str(namespace.get("__name__")).partition(".")[0], namespace.get("__file__")
    if top == __package__:
        return namespace["__name__"].startswith(f"{user.__name__}.")
    return top not in PACKAGES and bool(file) and not str(file).startswith(_library_folders())


@cache
def _library_folders() -> tuple[str, ...]:
    beside_django = Path(django.__file__).parents[1]  # Not site-packages, after "pip install --target".
    return (
        sysconfig.get_path("stdlib"),
        str(beside_django),
        *site.getsitepackages(),
        site.getusersitepackages(),
    )
