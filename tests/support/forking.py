"""The `secondkey` command in a process of its own, forked with its libraries loaded to save start-up time."""

import multiprocessing
import os
import sys
from importlib import import_module

server = multiprocessing.get_context("forkserver")
server.set_forkserver_preload(["tests.support.preloaded"])


class Forked:
    """As much of Popen as the tests use."""

    def __init__(self, words, *, env, cwd, out, err):
        for file in (out, err):
            file.touch()
        self.process = server.Process(target=_run, args=(list(map(str, words)), env, cwd, out, err))
        self.process.start()
        self.pid = self.process.pid

    def poll(self):
        return self.process.exitcode

    def wait(self, timeout=None):
        self.process.join(timeout)
        assert self.poll() is not None, "It is still running."
        return self.poll()

    def send_signal(self, number):
        os.kill(self.pid, number)

    def kill(self):
        self.process.kill()


def _run(words, environment, folder, out, err):
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number, file in [(1, out), (2, err)]:
        os.dup2(os.open(file, os.O_WRONLY | os.O_APPEND), number)
    os.dup2(sys.stdin.fileno(), 0)  # uvicorn hands this number to its workers.
    sys.stdin = os.fdopen(0, closefd=False)
    sys.argv = words
    import_module("secondkey_server.cli").main()
