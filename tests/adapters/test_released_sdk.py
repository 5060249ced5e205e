"""Agents that paused on a released SDK resume on today's."""

import os
import subprocess
import sys
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field, SecretStr

import secondkey
from secondkey import Gate, StillPending
from tests.adapters.drivers import DRIVERS
from tests.release.releases import FORMATS
from tests.support.site import ROOT

CASES = ["approved", "edited", "rejected"]


class Line(BaseModel):
    price: Decimal
    tax_code: str = Field("A", alias="taxCode")


def driver_in(folder, name):
    def refund(
        order_id: str,
        amount: Decimal,
        line: Line,
        within: timedelta,
        key: SecretStr,
        currency: str = "EUR",
        reference: UUID = Field(default_factory=uuid4),  # noqa: B008
    ):
        """Refund an order."""
        with (folder / "ran").open("a") as ran:
            print(repr(amount), line.tax_code, within, key.get_secret_value(), currency, file=ran)
        return "Done."

    driver = DRIVERS[name](folder)
    driver.refund = refund
    return driver


def node_agent(folder, input):
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import START, StateGraph
    from langgraph.types import interrupt

    from secondkey.langgraph import Approvals

    def pay(state):
        call = {"order_id": folder.name, "amount": int((folder / "quote").read_text())}
        return {"paid": call["amount"] if interrupt(call) else None}

    with SqliteSaver.from_conn_string(str(folder / "saved")) as saver:
        graph = StateGraph(dict).add_node(pay).add_edge(START, "pay").compile(saver)
        return Approvals(graph, wait=0).invoke(input, {"configurable": {"thread_id": str(folder)}})


def decorated(folder, wait):
    @Gate(wait=wait).requires_approval(idempotency_key=str(folder))
    def refund(order_id: str, amount: Decimal):
        return amount

    return refund(folder.name, "20.5")


def pause_all(root):
    """This runs on the released SDK."""
    assert root in Path(secondkey.__file__).parents
    for name in DRIVERS:
        for case in CASES:
            folder = root / f"{name}-{case}"
            line = {"price": "2", "taxCode": "B"}
            call = {"order_id": folder.name, "amount": "20.5", "line": line, "within": "PT90M", "key": "hush"}
            if name == "OpenAI":  # Its strict schema makes an edit give every argument.
                call["reference"] = str(uuid4())
            assert driver_in(folder, name).start(call, wait=0) is None
    for quote in (40, 900):
        (folder := root / f"node-{quote}").mkdir()
        (folder / "quote").write_text("40")
        assert "__interrupt__" in node_agent(folder, {"paid": None})
    with pytest.raises(StillPending):
        decorated(root / "decorated", wait=0)


@pytest.fixture(scope="module", params=FORMATS.values())
def root(request, tmp_path_factory, shared_site):
    root = tmp_path_factory.mktemp("released")
    archive = subprocess.check_output(["git", "archive", request.param, "sdk/src"], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=root, check=True)
    settings = {"SECONDKEY_URL": shared_site.url, "SECONDKEY_KEY": shared_site.keys["support-bot"]}
    environment = os.environ | settings | {"PYTHONPATH": str(root / "sdk/src")}
    subprocess.run([sys.executable, "-m", __name__, root], cwd=ROOT, env=environment, check=True)
    return root


def reviews_of(desk, folder):
    reviews = desk.agent.read("reviews?limit=100")["results"]
    return [each for each in reviews if each["original_arguments"].get("order_id") == folder.name]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("name", DRIVERS)
def test_a_paused_tool_call_resumes_on_its_one_review(root, desk, name, case):
    driver = driver_in(root / f"{name}-{case}", name)
    assert driver.resume(wait=0) is None
    [review] = reviews_of(desk, driver.folder)
    assert not (driver.folder / "ran").exists()

    edit = {"amount": "7"} if case == "edited" else {}
    desk.reject(review) if case == "rejected" else desk.approve(review, **edit)
    told = driver.resume(wait=0)

    [review] = reviews_of(desk, driver.folder)
    if case == "rejected":
        assert ("Too much." in told, (driver.folder / "ran").exists()) == (True, False)
    else:
        amount = edit.get("amount", "20.5")
        assert (driver.folder / "ran").read_text() == f"Decimal('{amount}') B 1:30:00 hush EUR\n"
        assert review["execution"]["state"] == "succeeded"


@pytest.mark.parametrize(("quote", "paid", "outcome"), [(40, 40, "succeeded"), (900, None, "failed")])
def test_a_paused_node_acts_only_on_what_was_approved(root, desk, quote, paid, outcome):
    folder = root / f"node-{quote}"
    desk.approve(*reviews_of(desk, folder))
    (folder / "quote").write_text(str(quote))

    assert node_agent(folder, None) == {"paid": paid}
    assert [each["execution"]["state"] for each in reviews_of(desk, folder)] == [outcome]


def test_a_decorated_call_rejoins_its_review_and_runs_as_it_was_shown(root, desk):
    desk.approve(*reviews_of(desk, root / "decorated"))

    assert decorated(root / "decorated", wait=30) == "20.5"


if __name__ == "__main__":
    pause_all(Path(sys.argv[1]))
