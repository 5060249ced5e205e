"""Holding what the tool recorded against what the clients were told."""

from collections import Counter

from benchmarks.faults.traffic import effects_of, states_in


def is_over(record):
    if "steps" in record:
        steps_rest = all(step["state"] not in ("running", "queued", "unknown") for step in record["steps"])
        return steps_rest and record["state"] not in ("running", "waiting", "blocked")
    return record["execution"]["state"] in ("succeeded", "failed", "void")


def breaches(case, agent, tool):
    effects = effects_of(case, tool)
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

    paid = sum(body not in approved(False) for body in effects["pay", None])
    afterwards = sum(len(bodies) for (name, _), bodies in effects.items() if name != "pay")
    return paid + (0 if approved(False) and approved(True) else afterwards)


def _lost(case, record, effects, agent):
    """A write is also lost when the record denies an effect, or claims one that never was."""
    lost, may_be_cancelled = 0, case.kind == "run" and record["state"] != "completed"
    may_be_cancelled |= any(told["state"] == "cancelled" for told in case.decisions)
    for told in case.decisions:
        now = agent.get(told)
        if not (may_be_cancelled and now["state"] == "cancelled"):
            lost += any(told[name] != now[name] for name in ("state", "payload_hash", "decided_by"))
        lost += f"review.{told['state']}" not in agent.events(told)
        lost += (now["state"], now["execution"]["state"]) == ("approved", "void")
    if case.kind == "run":
        states = states_in(record, agent)
        lost += record["state"] == "completed" and any(call not in states for call in effects)
    else:
        states = {("pay", None): record["execution"]["state"]}
        lost += (case.claims > 0 or case.reported) and states["pay", None] != "succeeded"
    return lost + sum((states.get(call) == "succeeded") != bool(made) for call, made in effects.items())


def strays(cases, agent):
    """Reviews and runs that a retry opened a second time."""

    def listed(path):
        while path:
            page = agent.read(path)
            yield from page["results"]
            path = page["next"] and page["next"].partition("/api/v1/")[2]

    # At the gateway, a repeat after the call has run is rightly a new proposal.
    calls = sum(
        each["kind"] == "action" and each["tool"] != "shop.pay" for each in listed("reviews?limit=200")
    )
    return calls + len(list(listed("runs?limit=200"))) - sum(case.kind != "gateway" for case in cases)
