"""The `secondkey` command: Django's management commands, with ours among them."""

import os
import sys

from config import memory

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
  erase     Remove what holds a text, such as one customer's name
  export    Write a period's decisions as JSON Lines
  audit     Verify or export the audit trail
  slack     Print the Slack app's manifest
  key       Print a new API key
  invite    Print a link with which a person sets a password

"secondkey COMMAND --help" describes one. "secondkey help" also lists Django's commands."""

# Django's system checks load every page's code, and look for faults in that code. "serve" still runs them.
WITHOUT_CHECKS = {
    "apply",
    "audit",
    "backup",
    "beat",
    "erase",
    "export",
    "invite",
    "key",
    "policy",
    "purge",
    "restore",
    "slack",
    "stop",
}


def main() -> None:
    """Each branch imports what it needs, so that help does not wait for Django."""
    match sys.argv[1:]:
        case [] | ["-h" | "--help", *_]:
            print(USAGE)
        case ["--version", *_]:
            from importlib.metadata import version

            print(version("secondkey-server"))
        case [command, *arguments]:
            _run(command, ["--skip-checks", *arguments] if command in WITHOUT_CHECKS else arguments)


def _run(command: str, arguments: list[str]) -> None:
    import django
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import execute_from_command_line
    from django.db import OperationalError

    from config import environment

    if command == "demo":
        os.environ.setdefault("SECONDKEY_HOME", str(environment.DEFAULT_HOME / "demo"))
    # The shell may hold this variable for the user's own Django project.
    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    memory.collect_less_often()
    try:
        with memory.loading_code():
            django.setup()
        execute_from_command_line([sys.argv[0], command, *arguments])
    except ImproperlyConfigured as error:
        sys.exit(f"secondkey: {error}")
    except OperationalError as error:
        sys.exit(f"secondkey: Cannot use the database: {error}")
