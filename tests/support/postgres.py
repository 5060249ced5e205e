"""A PostgreSQL server that a test may kill."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psycopg

from tests.support.waiting import free_port, until

OWNER = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.


def program(name):
    found = shutil.which(name) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None)
    assert found, f"PostgreSQL's {name} is not installed."
    return found


class Postgres:
    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="secondkey-postgres-"))
        self.port = free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        if OWNER:
            shutil.chown(self.folder, OWNER)
        initdb = [program("initdb"), "--no-sync", "--auth=trust", "--encoding=UTF8", "-U", "postgres", "data"]
        subprocess.run(initdb, cwd=self.folder, user=OWNER, check=True, capture_output=True)
        self.start()
        return self

    def __exit__(self, *details):
        self.process.send_signal(signal.SIGQUIT)  # Unlike a kill, this frees its shared memory.
        self.process.wait()
        shutil.rmtree(self.folder)

    def start(self):
        self.process = None
        until(self._is_up)

    def _is_up(self):
        # It declines to start while a process of its last life is still dying.
        if self.process is None or self.process.poll() is not None:
            words = [program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
            self.process = subprocess.Popen(words, cwd=self.folder, user=OWNER, stderr=subprocess.DEVNULL)
        try:
            psycopg.connect(self.url).close()
        except psycopg.OperationalError:
            return False
        return True

    def kill(self):
        self.signal_all(signal.SIGKILL)
        self.process.wait()

    def signal_all(self, number):
        """For it and each of its children, which lead process groups of their own."""
        self.process.send_signal(signal.SIGSTOP)
        children = subprocess.run(["pgrep", "-P", str(self.process.pid)], capture_output=True).stdout.split()
        for child in children:
            with suppress(ProcessLookupError):
                os.kill(int(child), number)
        self.process.send_signal(number)
