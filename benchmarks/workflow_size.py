"""What a step costs in a 50-step and in a 500-step workflow: python -m benchmarks.workflow_size"""

from datetime import datetime
from statistics import median

from benchmarks import harness
from tests.support.endpoint import Endpoint

SIZES = [50, 500]
ROUNDS = 3


def chain(size):
    """Each step reads the result of the one before."""
    return [
        {
            "id": f"s{n}",
            "type": "agent",
            "agent_id": "echo",
            "input": {"v": f"{{{{s{n - 1}.v}}}}" if n else 1},
        }
        for n in range(size)
    ]


def fan(size):
    """All but the last step run side by side, and the last joins them."""
    steps = [{"id": f"s{n}", "type": "agent", "agent_id": "echo", "depends_on": []} for n in range(size)]
    steps[-1]["depends_on"] = [step["id"] for step in steps[:-1]]
    return steps


def milliseconds_a_step(agent, name):
    run = agent.start(name)
    while run["state"] == "running":
        run = agent.run(run, "?wait=60")
    assert run["state"] == "completed", run["error"]
    took = datetime.fromisoformat(run["finished_at"]) - datetime.fromisoformat(run["created_at"])
    return took.total_seconds() * 1000 / len(run["steps"])


def main():
    shapes = {f"{shape.__name__}{size}": shape(size) for shape in (chain, fan) for size in SIZES}
    with harness.site(harness.options(__doc__).postgres) as site, Endpoint() as endpoint:
        site.populate(
            agents=[{"name": "echo", "runs": endpoint.runs("echo")}],
            workflows=[{"name": name, "definition": {"steps": steps}} for name, steps in shapes.items()],
        ).start()
        agent = site["support-bot"]
        milliseconds_a_step(agent, "fan50")
        rounds = [{name: milliseconds_a_step(agent, name) for name in shapes} for _ in range(ROUNDS)]
    for shape in ("chain", "fan"):
        small, large = (median(each[f"{shape}{size}"] for each in rounds) for size in SIZES)
        print(f"{shape}: {small:.1f} ms a step at 50, {large:.1f} ms at 500, {large / small:.2f} times")


if __name__ == "__main__":
    main()
