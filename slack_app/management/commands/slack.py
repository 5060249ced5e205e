import json
from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from core.links import base_url
from slack_app import installing


class Command(BaseCommand):
    help = "Print the manifest from which Slack makes the app."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("what", choices=["manifest"])
        parser.add_argument(
            "--socket-mode",
            action="store_true",
            help="For a server that Slack cannot reach. The default unless SECONDKEY_BASE_URL is https.",
        )

    def handle(self, *args: Any, socket_mode: bool, **options: Any) -> None:
        manifest = installing.manifest(socket_mode=socket_mode or not base_url().startswith("https://"))
        self.stdout.write(json.dumps(manifest, indent=2))
