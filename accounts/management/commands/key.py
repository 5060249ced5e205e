from typing import Any

from django.apps import apps
from django.core.management import BaseCommand, CommandError, CommandParser

from accounts import keys
from accounts.management.base import named
from accounts.models import Agent, User
from audit.actors import COMMAND_LINE
from core import durations


class Command(BaseCommand):
    help = "Print a new API key. It cannot be shown again."

    def add_arguments(self, parser: CommandParser) -> None:
        holder = parser.add_mutually_exclusive_group(required=True)
        holder.add_argument("--agent", metavar="NAME")
        holder.add_argument("--user", metavar="NAME")
        parser.add_argument("--mcp", metavar="NAME", default="", help="With --user: for one MCP server only.")
        parser.add_argument("--label", default="", help="Where the key is used.")
        parser.add_argument("--expires", type=durations.parse, metavar="90d", help="Default: never.")

    def handle(self, *args: Any, agent: str | None, user: str, label: str, **options: Any) -> None:
        holder = named(User, user, key="username") if agent is None else named(Agent, agent)
        if server := options["mcp"]:
            if agent is not None:
                raise CommandError("An agent connects with its usual key. List it under the server's agents.")
            named(apps.get_model("gateway", "McpServer"), server, or_inactive=True)
        details = {"label": label[:100], "lifetime": options["expires"], "mcp_server": server}
        self.stdout.write(keys.issue(holder, actor=COMMAND_LINE, **details))
