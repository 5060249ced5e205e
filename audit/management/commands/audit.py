import re
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from audit import chain, export
from audit.models import Event
from core.periods import OrderedPeriod


class Command(BaseCommand):
    help = "Verify or export the audit trail."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        verify = actions.add_parser(
            "verify", help="Find altered or removed events, and print the chain's head."
        )
        verify.add_argument("--head", default="", help="A head that an earlier run printed.")
        exporting = actions.add_parser("export", help="Write events to standard output.")
        exporting.add_argument("--format", choices=[*export.MEDIA_TYPES, "chain"], default="jsonl")
        OrderedPeriod.add_arguments(exporting)

    def handle(self, *args: Any, action: str, **options: Any) -> None:
        if action == "verify":
            self.verify(options["head"].strip())
        else:
            self.export(options["format"], OrderedPeriod.from_options(options))

    def export(self, format: str, period: OrderedPeriod) -> None:
        while format == "chain" and chain.seal_next():
            pass
        events = period.narrow(Event.objects.all())
        for line in export.chain_lines(events) if format == "chain" else export.lines(events, format):
            self.stdout.write(line, ending="")

    def verify(self, head: str) -> None:
        if head and not re.fullmatch(r"[0-9]{1,18}:[0-9a-f]{64}|0:", head):
            raise CommandError("A head looks like 1234:9f2c..., as this command prints it.")
        while chain.seal_next():
            pass
        found = 0
        for fault in chain.faults(head):
            self.stdout.write(fault)
            found += 1
        if found:
            raise CommandError(f"The audit trail has been tampered with, in {found} place(s).")
        self.stdout.write(f"The audit trail is whole. Keep its head somewhere else:\n{chain.head()}")
