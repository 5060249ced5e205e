import secrets
import threading
from typing import Any

from django.conf import settings
from django.core.management import CommandError, CommandParser

from accounts import keys
from accounts.models import Agent, User
from audit.actors import COMMAND_LINE
from config.demo import agent as sample_agent
from config.demo import samples
from config.management.commands import serve
from core import links

HOST = "127.0.0.1"
KEY_LABEL = "the demo's agent"


class Command(serve.Command):
    help = "Serve with sample data, and a sample agent that waits for your decision."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=int, help="Default: 8000, or a free port if that is taken.")

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            self.port = serve.free_port(HOST, 8000 if options["port"] is None else options["port"])
        except CommandError:
            if options["port"] is not None:
                raise
            self.port = serve.free_port(HOST, 0)
        self.serve(HOST, self.port)

    def greet(self) -> None:
        password, key = self.load_samples()
        self.stdout.write(
            f"\nSecondkey's demo is at {links.base_url()}\n\n"
            f"  Username: demo\n  Password: {password}\n\n"
            f"Its data is in {settings.SECONDKEY_HOME}. Ctrl+C stops it.\n\n"
        )
        url = f"http://{HOST}:{self.port}"
        threading.Thread(target=sample_agent.work, args=(url, key, self.say), daemon=True).start()

    def load_samples(self) -> tuple[str, str]:
        """Returns a new password for the demo's administrator, and a new key for its agent."""
        is_demo = Agent.objects.filter(keys__label=KEY_LABEL).exists()
        if User.objects.exists() and not is_demo:
            raise CommandError(
                "This database has real people in it. Give the demo a SECONDKEY_HOME of its own."
            )
        samples.load()
        person, agent = User.objects.get(username="demo"), Agent.objects.get(name="support-bot")
        password = "-".join(secrets.token_hex(3) for _ in range(3))
        person.set_password(password)
        person.save()
        for key in agent.keys.filter(label=KEY_LABEL):
            keys.revoke(key, actor=COMMAND_LINE)
        return password, keys.issue(agent, actor=COMMAND_LINE, label=KEY_LABEL)

    def say(self, text: str) -> None:
        self.stdout.write(f"support-bot: {text}")
        self.stdout.flush()
