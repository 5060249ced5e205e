"""Real servers for benchmarks, from the tests' own parts."""

import argparse
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.site import Site


def options(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--postgres", action="store_true", help="PostgreSQL and Redis, instead of SQLite.")
    return parser.parse_args()


@contextmanager
def site(postgres):
    with tempfile.TemporaryDirectory() as folder:
        made = Site(Path(folder) / "site", "postgres" if postgres else "sqlite")
        try:
            yield made
        finally:
            made.close()
