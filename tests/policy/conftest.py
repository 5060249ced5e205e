import pytest


@pytest.fixture
def rules(apply, reviewer):
    """Puts these rules in force."""

    def load(*rules, tools=(), **policy):
        roles = ["finance", "security", "directors"]
        return apply({"roles": roles, "tools": list(tools), "policy": {"rules": list(rules), **policy}})

    return load
