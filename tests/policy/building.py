def allow(name="small", **keys):
    return {"name": name, "effect": "allow"} | keys


def deny(name="never", **keys):
    return {"name": name, "effect": "deny"} | keys


def ask(name="large", **keys):
    return {"name": name, "effect": "review"} | keys


def refund(agent, amount, order="A-1", **fields):
    return agent.propose("refund", {"order_id": order, "amount": amount}, **fields)
