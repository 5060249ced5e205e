"""The pool of connections to PostgreSQL, and the spare one that is kept in front of it."""

import pytest

pytestmark = pytest.mark.services

HELPERS = """
import os, threading, time
from concurrent.futures import ThreadPoolExecutor
import psycopg
from django.db import connection

outside = psycopg.connect(os.environ["DATABASE_URL"], autocommit=True)


def use(sql="SELECT pg_backend_pid()", then=lambda: None):
    with connection.cursor() as cursor:
        cursor.execute(sql)
        row = cursor.description and cursor.fetchone()
    then()
    connection.close()
    return row and row[0]


def use_together(count):
    together = threading.Barrier(count)
    with ThreadPoolExecutor(count) as threads:
        return set(threads.map(lambda _: use(then=together.wait), range(count)))
"""


@pytest.fixture
def run(new_site):
    site = new_site("postgres").migrate()
    return lambda script: site.run("shell", "-v0", "-c", HELPERS + script).stdout


def test_a_quiet_process_keeps_to_one_connection_but_not_for_ever(run):
    script = "use_together(3); print(len({use() for _ in range(100)}), len({use() for _ in range(600)}))"

    assert run(script) == "1 3\n"


def test_more_threads_than_connections_all_get_their_turn(run):
    script = """
with ThreadPoolExecutor(40) as threads:
    used = set(threads.map(lambda _: use(then=lambda: time.sleep(0.001)), range(2000)))
print(len(used | use_together(connection.pool.max_size)) == connection.pool.max_size)
"""
    assert run(script) == "True\n"


def test_a_connection_that_was_cut_off_or_left_in_a_transaction_is_not_handed_on_as_it_is(run):
    script = """
outside.execute("SELECT pg_terminate_backend(%s, 5000)", [ended := use()])
print(use() != ended)
use("BEGIN; CREATE TABLE unfinished ()")
print(use("SELECT to_regclass('unfinished')"))
"""
    assert run(script) == "True\nNone\n"


def test_closing_the_pool_closes_every_connection(run):
    script = """
use_together(3)
connection.close_pool()
others = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
others, deadline = f"{others} AND backend_type = 'client backend'", time.monotonic() + 60
while (left := outside.execute(others).rowcount) and time.monotonic() < deadline:
    time.sleep(0.05)
print(left)
"""
    assert run(script) == "0\n"
