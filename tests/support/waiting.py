import secrets
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

_twins = []


def until(condition, seconds=60):
    """The condition's first truthy value. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "Gave up waiting."
        time.sleep(0.05)
    return value


def at_once(*calls):
    start = threading.Barrier(len(calls))

    def run(call):
        start.wait()
        return call()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))


def free_port():
    """It stays free until its server starts, and while that is down.

    The system hands out no port of this range, and holding its UDP twin keeps other test processes off it.
    """
    while True:
        port, twin = 11_000 + secrets.randbelow(15_000), socket.socket(type=socket.SOCK_DGRAM)
        try:
            twin.bind(("127.0.0.1", port))
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            twin.close()
            continue
        _twins.append(twin)
        if len(_twins) > 100:
            _twins.pop(0).close()
        return port


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
