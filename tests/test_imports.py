import tomllib
from graphlib import TopologicalSorter

import grimp

from tests.support.site import ROOT


def test_no_module_imports_itself_through_others():
    """import-linter compares siblings, and so misses a circle through a package's `__init__`."""
    packages = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["root_packages"]
    graph = grimp.build_graph(*packages, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}

    order = list(TopologicalSorter(imports).static_order())  # A CycleError names the circle.

    assert order.index("reviews.models.querysets") < order.index("reviews.models")
