"""A process of the release that is still up after the migration starts no call, and repeats none."""

from contextlib import closing

import pytest

from tests.release.writing import new_site
from tests.support.site import COMMAND
from tests.support.waiting import until

STEP = {"id": "pay", "type": "tool", "tool_name": "pay", "input": "{{workflow.input}}"}


@pytest.mark.release
@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
def test_an_old_worker_that_outlives_the_migration_starts_no_call(release, backend, endpoint, tmp_path):
    with closing(new_site(tmp_path / "site", backend, command=release.scripts / "secondkey")) as site:
        site.environment |= {"SECONDKEY_STEP_THREADS": "1", "PYTHONPATH": ""}
        site.configure(
            tools=[{"name": "pay", "runs": endpoint.runs("pay")}],
            policy={"rules": [{"name": "any", "tools": ["pay"], "effect": "allow"}]},
            workflows=[{"name": "flow", "definition": {"steps": [STEP]}}],
        ).start()
        agent, endpoint.answers["pay"] = site["support-bot"], endpoint.stall
        calls = [agent.propose("pay", {"call": number}) for number in range(3)]
        runs = [agent.start("flow", {"step": number}) for number in range(3)]
        until(lambda: len(endpoint.received) == 2)

        site.kill("web")
        site.command = COMMAND
        site.serve()
        endpoint.release.set()
        until(lambda: site.log("worker").count('"level": "ERROR"') > 5)  # It has tried, more than once.
        assert len(endpoint.received) == 2

        site.spawn("new worker", COMMAND, "worker")

        def outcomes():
            of_calls = [agent.get(call)["execution"]["state"] for call in calls]
            return of_calls + [agent.run(run)["steps"]["pay"]["state"] for run in runs]

        site.kill("worker")  # It would take some of the sweeps, and fail at them.
        until(lambda: outcomes() == ["unknown", "succeeded", "succeeded"] * 2)
        assert len({request.text for request in endpoint.received}) == len(endpoint.received) == 6
