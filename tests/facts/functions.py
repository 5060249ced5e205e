import threading
from datetime import date

release = threading.Event()


def history(arguments, facts):
    return {
        "order": arguments["order_id"],
        "since": date(2024, 5, 15),
        "share": 0.1,
        "paid": facts["order"]["paid"],
    }


def broken(arguments):
    raise LookupError("No such order.")


def shapeless(arguments):
    return object()


def hanging(arguments):
    release.wait(30)
