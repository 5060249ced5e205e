import time


def now(input):
    return time.time()
