"""Holding what the tool recorded against what the clients were told."""

from collections import Counter


def is_over(record):
    if "steps" in record:
        steps_rest = all(step["state"] not in ("running", "queued", "unknown") for step in record["steps"])
        return steps_rest and record["state"] not in ("running", "waiting", "blocked")
    return record["execution"]["state"] in ("succeeded", "failed", "void")


def breaches(case, agent, tool):
    effects = {name: [b for b in tool.bodies(name) if b["number"] == case.number] for name in ("pay", "ship")}
    record = agent.read(case.path)
    return Counter(
        {
            "effects without approval": _unapproved(case, effects),
            "duplicate effects": sum(max(len(bodies) - 1, 0) for bodies in effects.values()),
            "acknowledged writes lost": _lost(case, record, effects, agent),
            "stuck": int(not is_over(record)),
        }
    )


def _unapproved(case, effects):
    def approved(is_signature):
        """What people were told that they approved, unless someone was told that they had stopped it."""
        replies = [reply for reply in case.decisions if (reply["tool"] == "sign") == is_signature]
        stands = all(reply["state"] == "approved" for reply in replies)
        return [reply["arguments"] for reply in replies] if stands else []

    paid = sum(body not in approved(False) for body in effects["pay"])
    return paid + (0 if approved(False) and approved(True) else len(effects["ship"]))


def _lost(case, record, effects, agent):
    lost = 0
    for told in case.decisions:
        now = agent.get(told)
        was_cancelled_after = (told["state"], now["state"]) == ("approved", "cancelled")
        if not was_cancelled_after:
            lost += any(told[name] != now[name] for name in ("state", "payload_hash", "decided_by"))
        lost += f"review.{told['state']}" not in agent.events(told)
    if case.kind == "run":
        return lost + (record["state"] == "completed" and not (effects["pay"] and effects["ship"]))
    execution = record["execution"]["state"]
    lost += case.claims > 0 and execution in ("unclaimed", "void")
    lost += case.reported and execution != "succeeded"
    return lost + (execution == "succeeded" and not effects["pay"])
