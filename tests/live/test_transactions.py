"""On PostgreSQL, a block sends BEGIN only once it needs to. In-process tests are always inside one."""

import signal

import psycopg
import pytest

from tests.support.postgres import Postgres
from tests.support.waiting import until

SCRIPT = """
from contextlib import suppress
from django.db import IntegrityError
from audit import trail
from audit.actors import SYSTEM
from audit.models import Event
from core import snapshot
from core.db.transactions import atomic, write_later
from reviews.models import Review

agent = Agent.objects.get()
tried = Event.objects.filter(type="tried")


def record(count):
    for _ in range(count):
        trail.record("tried", agent, actor=SYSTEM)


def fail_after_reading_events(_):
    tried.exists()
    raise IntegrityError


def failing_later():
    record(2)
    write_later(fail_after_reading_events, None)


def failing_row(count):
    record(count)
    Review(tool=None).save_later()


def failing_outside():
    with atomic():
        record(2)
    raise IntegrityError


for work in (failing_later, failing_outside, lambda: failing_row(2), lambda: failing_row(80)):
    with suppress(IntegrityError), atomic():
        snapshot.generation()
        work()
    print(tried.count())

with atomic():
    snapshot.generation()
    record(2)
print(tried.count())
"""


def test_a_block_writes_all_or_nothing(new_site, backend):
    site = new_site(backend).populate()

    said = site.run("shell", "-v0", "-c", SCRIPT).stdout

    assert said.split() == ["0", "0", "0", "0", "2"]


ISOLATION = """
from django.db import connection
from core.db.statements import Statement
from core.db.transactions import atomic

sql = "SELECT current_setting('transaction_isolation')"
with atomic():
    print(Statement(sql).run(connection, [])[0][0])
with atomic(), connection.cursor() as cursor:
    cursor.execute(sql)
    print(cursor.fetchone()[0])
"""


@pytest.mark.services
def test_neither_the_database_nor_its_url_changes_the_isolation_level(new_site):
    site = new_site("postgres").migrate()
    site.sql(f"ALTER DATABASE {site.database} SET default_transaction_isolation = 'repeatable read'")
    site.environment["DATABASE_URL"] += "?isolation_level=4"

    assert site.run("shell", "-v0", "-c", ISOLATION).stdout.splitlines() == ["read committed"] * 2


STATEMENTS = """
from contextlib import suppress
from django.db import DataError, connection
from core.db.postgresql.session import MOST_PREPARED
from core.db.statements import Statement
from core.db.transactions import atomic


def prepared():
    with connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM pg_prepared_statements WHERE statement LIKE 'SELECT 6 /%'")
        return cursor.fetchone()[0]


with suppress(DataError), atomic():
    Statement("SELECT 6 / %s").run(connection, [0])
print(prepared())

numbers = [*range(2 * MOST_PREPARED + 1)] * 2
with atomic():
    print([Statement(f"SELECT 6 / %s + {n}").run(connection, [7])[0][0] for n in numbers] == numbers)
print(0 < prepared() <= MOST_PREPARED)
"""


@pytest.mark.services
def test_prepared_statements_outlast_a_rollback_and_do_not_pile_up(new_site):
    said = new_site("postgres").populate().run("shell", "-v0", "-c", STATEMENTS).stdout

    assert said.split() == ["1", "True", "True"]


CUT_OFF = """
import time
from concurrent.futures import ThreadPoolExecutor
from django.db import OperationalError, connection
from core import snapshot
from core.db.transactions import atomic


def after_a_freeze(work):
    try:
        with atomic():
            connection.cursor().execute("SET LOCAL idle_in_transaction_session_timeout = 50")
            time.sleep(1)
            work()
    except OperationalError as error:
        print("idle-in-transaction timeout" in str(error))


for work in (snapshot.generation, Agent.objects.count, lambda: None):
    after_a_freeze(work)
    with ThreadPoolExecutor() as pool:
        pool.submit(after_a_freeze, work).result()
"""


@pytest.mark.services
def test_a_transaction_that_froze_for_too_long_ends_as_a_lost_connection_and_says_why(new_site):
    said = new_site("postgres").populate().run("shell", "-v0", "-c", CUT_OFF).stdout

    assert said.split() == ["True"] * 6


STOP = """
import signal
from django.core.management import call_command

signal.signal(signal.SIGINT, signal.default_int_handler)  # Tests in a background job ignore it.
call_command("stop")
"""


@pytest.mark.services
def test_ctrl_c_ends_a_command_whose_commit_waits_for_a_standby(new_site):
    with Postgres() as postgres, psycopg.connect(postgres.url, autocommit=True) as database:
        site = new_site("own", DATABASE_URL=postgres.url)
        site.run("migrate")
        database.execute("ALTER SYSTEM SET synchronous_standby_names = 'gone'")
        database.execute("SELECT pg_reload_conf()")
        site.spawn("stop", site.command, "shell", "-c", STOP)
        until(
            lambda: database.execute("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'").rowcount
        )

        site.processes["stop"].send_signal(signal.SIGINT)

        assert site.processes["stop"].wait(30) != 0
