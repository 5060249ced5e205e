"""A real installation: the `secondkey` command in processes of its own."""

import atexit
import json
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psycopg

from tests.support import migrated_copy
from tests.support.api import Caller, http
from tests.support.forking import Forked
from tests.support.migrated_copy import COMMAND, ROOT  # noqa: F401 (tests take both from here)
from tests.support.waiting import free_port, is_listening, until

POSTGRES = os.environ.get("TEST_POSTGRES_URL", "postgresql://postgres@127.0.0.1:5432/postgres")
REDIS = os.environ.get("TEST_REDIS_URL", "redis://127.0.0.1:6379")

CAST = {
    "users": [
        {"username": "rita", "email": "rita@example.com", "roles": ["reviewers"]},
        {"username": "colin", "email": "colin@example.com", "roles": ["reviewers"]},
        {"username": "ada", "email": "ada@example.com", "admin": True},
    ],
    "agents": [{"name": "support-bot", "owner": "ada"}],
}
PASSWORD = "a long test password"
POPULATE = f"""
import io, json
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from django.core.management import call_command
def run(*words):
    call_command(*words, stdout=(out := io.StringIO()))
    return out.getvalue().strip()
run("apply", "config.json")
User.objects.update(password=PBKDF2PasswordHasher().encode("{PASSWORD}", "salt" * 6, iterations=1))
keys = {{user.username: run("key", "--user", user.username) for user in User.objects.all()}}
print(json.dumps(keys | {{agent.name: run("key", "--agent", agent.name) for agent in Agent.objects.all()}}))
"""


class Site:
    def __init__(self, folder, backend, *, command=None, **environment):
        folder.mkdir(parents=True)
        self.folder, self.backend = folder, backend
        self.command = command or COMMAND
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.processes = {}
        self.database = None
        self.environment = {
            **{name: value for name, value in os.environ.items() if name != "DATABASE_URL"},
            "SECONDKEY_HOME": str(folder / "home"),
        }
        if backend == "postgres":
            self.database = f"secondkey_{secrets.token_hex(6)}"
            self.sql(f"CREATE DATABASE {self.database}")
            self.environment["DATABASE_URL"] = urlsplit(POSTGRES)._replace(path=self.database).geturl()
            # Parallel test processes must not take each other's tasks.
            worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
            self.environment["BROKER_URL"] = f"{REDIS}/{15 - worker}"
        self.environment |= environment

    def __getitem__(self, name):
        return Caller(self.keys[name], url=self.url)

    def sql(self, statement, *parameters):
        with psycopg.connect(POSTGRES, autocommit=True) as connection:
            cursor = connection.execute(statement, parameters or None)
            return cursor.fetchall() if cursor.description else None

    def run(self, *words, check=True):
        with tempfile.TemporaryDirectory() as folder:
            out, err = Path(folder, "out"), Path(folder, "err")
            status = self._launch([self.command, *words], out, err).wait()
            done = subprocess.CompletedProcess(words, status, out.read_text(), err.read_text())
        assert done.returncode == 0 or not check, done.stderr
        return done

    def populate(self, **sections):
        return self.migrate().configure(**sections)

    def migrate(self):
        if self.database:
            self.sql(f"DROP DATABASE {self.database}")
            self.sql(f"CREATE DATABASE {self.database} TEMPLATE {migrated_postgres().database}")
        else:
            migrated_copy.copy_to(self.folder / "home")
        return self

    def configure(self, **sections):
        """The usual people and agent, and whatever else the test configures."""
        merged = sections | {name: entries + sections.get(name, []) for name, entries in CAST.items()}
        (self.folder / "config.json").write_text(json.dumps(merged))
        self.keys = json.loads(self.run("shell", "-c", POPULATE).stdout.splitlines()[-1])
        return self

    def spawn(self, name, *words):
        log = self.folder / f"{name}.log"
        self.processes[name] = self._launch(words, log, log)

    def _launch(self, words, out, err):
        place = {"env": self.environment, "cwd": self.folder}
        is_plain = words[0] == COMMAND and self.environment.get("PYTHONPATH") == os.environ.get("PYTHONPATH")
        if is_plain and "PYTEST_VERSION" in os.environ:  # A fork would run a benchmark's main module again.
            return Forked(words, out=out, err=err, **place)
        with out.open("a") as stdout, err.open("a") as stderr:
            return subprocess.Popen(words, stdout=stdout, stderr=stderr, start_new_session=True, **place)

    def serve(self, *options, command="serve", name="web", port=None):
        self.spawn(name, self.command, command, "--port", str(port or self.port), *options)
        return self.wait_until_up(name, port)

    def wait_until_up(self, name="web", port=None):
        url = f"http://127.0.0.1:{port or self.port}"

        def is_up():
            assert self.processes[name].poll() is None, self.log(name)
            try:
                return http().get(f"{url}/healthz").is_success
            except httpx.TransportError:
                return False

        until(is_up)
        return url

    def start(self, *options):
        if "BROKER_URL" in self.environment:
            self.spawn("worker", self.command, "worker")
            self.spawn("beat", self.command, "beat")
        self.serve(*options)
        return self

    def own_redis(self):
        """A broker that the test may kill. It comes back empty."""
        port = self.redis_port = getattr(self, "redis_port", None) or free_port()
        self.environment["BROKER_URL"] = f"redis://127.0.0.1:{port}/0"
        self.spawn("redis", "redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "")
        until(lambda: is_listening(port))

    def log(self, name="web"):
        return (self.folder / f"{name}.log").read_text()

    def kill(self, *names):
        for name in names or list(self.processes):
            process = self.processes.pop(name)
            if process.poll() is None:
                with suppress(ProcessLookupError):  # It may not lead its group yet.
                    os.killpg(process.pid, signal.SIGKILL)
                process.kill()
            process.wait()

    def close(self):
        self.kill()
        if self.database:
            self.sql(f"DROP DATABASE {self.database} WITH (FORCE)")


@cache
def migrated_postgres():
    """An empty installation to copy, since migrating takes longer than most tests."""
    folder = Path(tempfile.mkdtemp(prefix="secondkey-tests-"))
    site = Site(folder / "site", "postgres")
    atexit.register(shutil.rmtree, folder)
    atexit.register(site.close)
    site.run("migrate", "--skip-checks")
    return site
