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
