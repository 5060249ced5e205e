"""The `secondkey` command: Django's management commands, with ours among them."""

import os
import sys
from importlib.metadata import version

from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line
from django.db import OperationalError

from config import environment, memory

USAGE = """\
Usage: secondkey COMMAND

  demo      Try it out, with sample data and a sample agent
  serve     Migrate and serve
  worker    Run background work (with BROKER_URL)
  beat      Run the clock (with BROKER_URL)
  apply     Load a configuration file
  policy    Test, replay or show the policy
  stop      Stop one agent or everything, or lift that
  doctor    Check the database, the broker, mail and routing
  backup    Write everything to one file
  restore   Load such a file into an empty database
  purge     Remove old payloads
  audit     Verify or export the audit trail
  key       Print a new API key
  invite    Print a link with which a person sets a password

"secondkey COMMAND --help" describes one. "secondkey help" also lists Django's commands."""


def main() -> None:
    match sys.argv[1:2]:
        case [] | ["-h" | "--help"]:
            print(USAGE)
            return
        case ["--version"]:
            print(version("secondkey-server"))
            return
        case ["demo"]:
            os.environ.setdefault("SECONDKEY_HOME", str(environment.DEFAULT_HOME / "demo"))
    memory.collect_less_often()
    # The shell may hold this variable for the user's own Django project.
    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    try:
        __import__(os.environ["DJANGO_SETTINGS_MODULE"])
        execute_from_command_line(sys.argv)
    except ImproperlyConfigured as error:
        sys.exit(f"secondkey: {error}")
    except OperationalError as error:
        sys.exit(f"secondkey: Cannot use the database: {error}")
