import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn
from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser
from django.db import connection

from accounts import invitations
from accounts.models import User
from core import links
from operations import database

EVERY_ADDRESS = {"0.0.0.0", "::"}


class Command(BaseCommand):
    help = "Migrate and serve. Without BROKER_URL, also run the worker and beat in this process."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="Default: 127.0.0.1, this machine only.")
        parser.add_argument("--port", type=int, default=8000, help="Default: 8000.")
        parser.add_argument("--workers", type=int, default=1, help="Web processes. Default: 1.")

    def handle(self, *args: Any, **options: Any) -> None:
        self.serve(options["host"], options["port"], workers=options["workers"])

    def serve(self, host: str, port: int, *, workers: int = 1) -> None:
        port = free_port(host, port)
        database.migrate()
        self.settle_address(host, port)
        self.greet()
        self.stdout.flush()
        connection.close()
        with shared_metrics(workers):
            self.listen(host, port, workers)

    def listen(self, host: str, port: int, workers: int) -> None:
        uvicorn.run(
            "secondkey_server.asgi:application",
            host=host,
            port=port,
            workers=workers,
            ws="none",
            lifespan="on",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=30,
            timeout_worker_healthcheck=60,
        )

    def settle_address(self, host: str, port: int) -> None:
        if not settings.SECONDKEY_BASE_URL:
            if host in EVERY_ADDRESS:
                self.stderr.write("Set SECONDKEY_BASE_URL, or only requests for localhost will be answered.")
                host = "127.0.0.1"
            name = f"[{host}]" if ":" in host else host
            # This process has read its settings already; further web processes will read the environment.
            settings.SECONDKEY_BASE_URL = os.environ["SECONDKEY_BASE_URL"] = f"http://{name}:{port}"
            settings.ALLOWED_HOSTS.append(name)
        links.remember_address(settings.SECONDKEY_BASE_URL)

    def greet(self) -> None:
        self.stdout.write(f"Secondkey is at {links.base_url()}")
        self.stdout.write(f"Data folder: {settings.SECONDKEY_HOME}")
        if settings.SECONDKEY_BROKER_URL:
            self.stdout.write('BROKER_URL is set, so also run "secondkey worker" and "secondkey beat".')
        if not User.objects.exists():
            self.stdout.write("\nOpen this one-time link to create the first administrator:")
            self.stdout.write(f"  {invitations.first_run_link()}\n\n")
        elif not User.objects.filter(last_login__isnull=False).exists():
            self.stdout.write('Nobody has signed in yet. "secondkey invite NAME" prints a link to do so.')


@contextmanager
def shared_metrics(workers: int) -> Iterator[None]:
    """Web processes count into files, so that any of them can report for all."""
    with tempfile.TemporaryDirectory(prefix="secondkey-metrics-") as folder:
        if workers > 1:
            os.environ.setdefault("PROMETHEUS_MULTIPROC_DIR", folder)
        yield


def free_port(host: str, port: int) -> int:
    """Fail before anything is printed or migrated. Port 0 picks a free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as probe:
            return probe.getsockname()[1]
    except (OSError, OverflowError) as error:
        raise CommandError(f"Cannot listen on {host}, port {port}: {error}. Try another --port.") from None
