"""Python runners for the tests."""


def halve(input):
    return {"half": input["n"] * 0.5, "odd": {1, 2}}


async def keyed(input, idempotency_key):
    return {"key": idempotency_key}


def broken(input):
    raise ValueError("No such customer")


def exits(input):
    raise SystemExit(1)


def yields(input):
    yield "paid"


async def yields_later(input):
    yield "paid"


def returns_a_generator(input):
    return yields(input)


def returns_an_awaitable(input):
    class Request:
        def __await__(self):
            return keyed(input, "awaited").__await__()

    return Request()


def returns_a_cycle(input):
    input["self"] = input
    return input
