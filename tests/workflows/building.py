"""Short ways to write steps. A call goes to the recording endpoint, under the step's id."""


def call(id, **keys):
    return {"id": id, "type": "http", "method": "POST", "url": f"ENDPOINT/{id}", "body": {}} | keys


def agent_step(id, **keys):
    return {"id": id, "type": "agent", "agent_id": "worker"} | keys


def gate(id, **keys):
    return {"id": id, "type": "approval"} | keys


def branch(id, condition, **keys):
    return {"id": id, "type": "conditional", "condition": condition} | keys


def sub(id, workflow, **keys):
    return {"id": id, "type": "workflow", "workflow": workflow} | keys


def states(run):
    return {name: step["state"] for name, step in run["steps"].items()}


def wait(id, **keys):
    return {"id": id, "type": "wait"} | keys


def fail(id, message="Stop.", **keys):
    return {"id": id, "type": "fail", "message": message} | keys


def when(id, expression, **keys):
    return {"id": id, "type": "conditional", "when": expression} | keys


def each(step):
    """For each item of the run's input `list`, with the item as the input `n`."""
    key = "body" if step["type"] == "http" else "input"
    return {"for_each": "{{workflow.input.list}}", key: {"n": "{{item}}"}} | {
        name: value for name, value in step.items() if value != {}
    }


def item_states(step):
    return [result["state"] for result in step["output"]["results"]]
