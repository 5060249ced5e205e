"""A user's project, whose modules are named like the server's packages."""

from secondkey_server.imports import PACKAGES

FILES = {
    **{f"{name}.py": f"NAME = 'my {name}'" for name in PACKAGES if name not in ("core", "reviews")},
    "core/__init__.py": "",
    "core/errors.py": "from . import money\nNAME = money.NAME",
    "core/money.py": "NAME = 'my core'",
    "reviews/models.py": "NAME = 'my reviews'",  # A package with no __init__.py.
    "helper.py": "from audit import NAME",
    "tools.py": """
import importlib, pickle
from dataclasses import dataclass

import config, core.errors, helper
from reviews import models

@dataclass
class Refund:
    amount: int

def refund(input):
    import calls
    found = [config, core.errors, helper, models, calls, importlib.import_module("workflows")]
    return {"refund": pickle.loads(pickle.dumps(Refund(**input))), "from": [each.NAME for each in found]}
""",
}
AGENT = {"name": "refunder", "runs": {"python": "tools:refund"}}
NAMES = ["my config", "my core", "my audit", "my reviews", "my calls", "my workflows"]


def check_own_modules_run(site):
    project = site.folder / "project"
    for name, text in FILES.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    site.environment["PYTHONPATH"] = str(project)
    site.populate(agents=[AGENT]).start("--workers", "2")
    step = {"id": "refund", "type": "agent", "agent_id": "refunder", "input": {"amount": 5}}
    site["ada"].post("workflows", {"name": "flow", "definition": {"steps": [step]}}).expect(201)

    run = site["support-bot"].run(site["support-bot"].start("flow"), "?wait=60")

    assert run["steps"]["refund"]["output"] == {"refund": {"amount": 5}, "from": NAMES}
