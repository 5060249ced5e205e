"""Python runners for the tests."""


def halve(input):
    return {"half": input["n"] * 0.5, "odd": {1, 2}}


async def keyed(input, idempotency_key):
    return {"key": idempotency_key}


def broken(input):
    raise ValueError("No such customer")


def exits(input):
    raise SystemExit(1)
