import math
from contextlib import nullcontext
from datetime import timedelta

import pytest
import time_machine
from django.db import connection
from django.utils import timezone
from hypothesis import settings as hypothesis

from calls import executor
from calls.sharing import Slots
from core import exactjson, jobs
from reviews.search import index
from reviews.services import locking
from tests.support import cast, commands, migrated_copy, strict_rows
from tests.support.endpoint import Endpoint
from tests.support.mail import MailServer
from tests.support.site import Site
from tests.support.workers import Workers

hypothesis.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
hypothesis.load_profile("seeded")


strict_rows.install()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "db" in item.fixturenames or item.get_closest_marker("django_db"):
            item.add_marker("database")


@pytest.fixture(scope="session")
def django_db_modify_db_settings(django_db_modify_db_settings):
    with migrated_copy.in_memory() if connection.vendor == "sqlite" else nullcontext():
        yield


@pytest.fixture(autouse=True)
def workers(monkeypatch):
    """Takes the hints. In-process tests run background work themselves, with `background()`."""
    workers = Workers()
    monkeypatch.setattr(jobs._publisher, "add", workers.hinted.add)
    monkeypatch.setattr(jobs.Job, "wake_after", lambda job, seconds: None)
    monkeypatch.setattr(executor, "slots", Slots(executor.slots.size))
    monkeypatch.setattr(locking._rejudging, "terms", None)  # Each test has a database of its own.
    monkeypatch.setattr(index, "_hinted_at", math.inf)  # A search brings the index up to date itself.
    return workers


@pytest.fixture
def local_worker(workers, monkeypatch):
    """As in a process that has a worker of its own, and so leases a call as it queues it."""
    monkeypatch.setattr(jobs, "_local", jobs._LocalWorker(workers))
    return workers


@pytest.fixture
def background(db, workers):
    """Runs what beat and the workers would, until nothing is due."""

    def run():
        workers.check_hints()
        workers.run_all()

    return run


@pytest.fixture
def clock():
    class Clock:
        def advance(self, **amount):
            traveller.shift(timedelta(**amount))

        def now(self, **later):
            return timezone.now() + timedelta(**later)

    with time_machine.travel(timezone.now()) as traveller:
        yield Clock()


@pytest.fixture
def owner(db):
    return cast.person("olive")


@pytest.fixture
def agent(owner):
    return cast.agent("support-bot", owner=owner.account)


@pytest.fixture
def reviewer(db):
    return cast.person("rita", "reviewers")


@pytest.fixture
def colleague(db):
    return cast.person("colin", "reviewers")


@pytest.fixture
def administrator(db):
    return cast.person("ada", admin=True)


@pytest.fixture
def auditor(db):
    return cast.person("audrey", is_auditor=True)


@pytest.fixture
def submitter(db):
    return cast.person("sue")


@pytest.fixture
def moderator(db):
    return cast.person("mona", "marketplace-admins")


@pytest.fixture
def mail_server():
    server = MailServer()
    server.start()
    yield server
    server.stop()


@pytest.fixture
def endpoint():
    with Endpoint() as endpoint:
        yield endpoint


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.services)])
def backend(request):
    return request.param


@pytest.fixture
def new_site(tmp_path):
    """Makes real installations, and ends their processes afterwards."""
    sites = []

    def make(backend="sqlite", **environment):
        sites.append(Site(tmp_path / f"site-{len(sites)}", backend, **environment))
        return sites[-1]

    yield make
    for site in sites:
        site.close()
        for log in site.folder.glob("*.log"):
            print(f"--- {log.name}\n{log.read_text()[-5000:]}")


@pytest.fixture(scope="session")
def shared_site(tmp_path_factory):
    """One real server, for tests that leave it running."""
    site = Site(tmp_path_factory.mktemp("shared") / "site", "sqlite")
    yield site.populate().start()
    site.close()


@pytest.fixture
def apply(db, tmp_path, monkeypatch):
    """Runs `secondkey apply` on text, bytes or data, and returns what it printed."""
    # The test database is migrated, and finding that out takes a third of each command's time.
    monkeypatch.setattr("operations.database.is_migrated", lambda: True)

    def run(content, *options):
        text = content if isinstance(content, str | bytes) else exactjson.dumps(content)
        file = tmp_path / "secondkey.yaml"
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return commands.run("apply", file, *options)

    return run


@pytest.fixture
def smtp(mail_server, settings):
    settings.EMAIL_BACKEND = "notifications.smtp.EmailBackend"
    settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", mail_server.port
    return mail_server


@pytest.fixture
def define(administrator, endpoint, apply):
    """Saves steps as a workflow through the API, and returns the reply."""
    apply(
        {"roles": ["finance", "directors"], "agents": [{"name": "worker", "runs": endpoint.runs("worker")}]}
    )

    def save(*steps, name="flow", status=201, by=administrator, **keys):
        body = exactjson.dumps({"name": name, "definition": {"steps": list(steps), **keys}})
        return by.post("workflows", body.replace("ENDPOINT", endpoint.url).encode()).expect(status)

    return save


@pytest.fixture
def play(define, agent, reviewer, background):
    """Saves steps, starts a run, and returns a function that gives the run once nothing is due."""

    def start(*steps, input=None, by=agent, on_behalf_of=None, **keys):
        if steps:
            define(*steps, **keys)
        started = by.start("flow", input, on_behalf_of=on_behalf_of)

        def now():
            background()
            return by.run(started)

        now.id = started["id"]
        now.review = lambda step, reader=reviewer: reader.get({"id": now()["steps"][step]["review_id"]})
        now()
        return now

    return start


@pytest.fixture
def rules(apply, reviewer):
    """Puts these rules in force."""

    def load(*rules, tools=(), **policy):
        roles = ["finance", "security", "directors"]
        return apply({"roles": roles, "tools": list(tools), "policy": {"rules": list(rules), **policy}})

    return load
