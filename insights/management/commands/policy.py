from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from core import comments, documents
from core.errors import Invalid
from core.links import link
from insights import suggestions
from insights.replay import replay
from reviews.models import PolicyVersion
from reviews.policy import document, shapes, versions
from reviews.policy.rules import Policy
from reviews.policy.warnings import mistakes_in

FILE = "A configuration file, or a policy by itself."


class Command(BaseCommand):
    help = "Test, replay or show the policy. None of these changes it."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        test = actions.add_parser("test", help="Run the cases under the policy's tests.")
        test.add_argument("file", type=Path, nargs="?", help=f"{FILE} Default: the policy in force.")
        actions.add_parser("replay", help="Try a draft on past calls.").add_argument(
            "file", type=Path, help=FILE
        )
        actions.add_parser("suggest", help="Print allow rules that past decisions support.")
        actions.add_parser("show", help="Print the policy in force.")

    def handle(self, *args: Any, action: str, file: Path | None = None, **options: Any) -> None:
        match action:
            case "test":
                self.test(_read(file) if file else versions.current())
            case "replay" if file:
                self.replay(_read(file))
            case "suggest":
                found = [
                    f"# {each.evidence}\n{documents.to_yaml([each.rule])}" for each in suggestions.suggest()
                ]
                self.stdout.write("\n".join(found) or "Past decisions show no clean boundary.")
            case "show":
                latest = PolicyVersion.objects.first()
                self.stdout.write(_as_section(latest))

    def test(self, policy: Policy) -> None:
        if not policy.tests:
            raise CommandError('The policy has no cases. Write them under "tests".')
        failures = list(document.failed_tests(policy))
        for failure in failures:
            self.stdout.write(str(failure))
        tally = f"{len(policy.tests) - len(failures)} passed, {len(failures)} failed"
        if failures:
            raise CommandError(tally)
        self.stdout.write(tally)

    def replay(self, policy: Policy) -> None:
        self.warn(policy)
        report = replay(policy, progress=self.show_progress)
        self.stdout.write(f"On {report.total:,} past calls, this draft {report.headline}.")
        for finding in report.findings:
            self.stdout.write(f"\nIt {finding}:")
            for example in finding.examples:
                self.stdout.write(f"  {example.summary} (rule {example.rule})")
                if example.id:
                    self.stdout.write(f"    {link('admin:reviews_review_change', example.id)}")
            if finding.left_out:
                self.stdout.write(f"  and {finding.left_out:,} more")

    def warn(self, policy: Policy) -> None:
        for warning in mistakes_in(policy, shapes.recent_calls()):
            self.stderr.write(f"Warning: {warning}", self.style.WARNING)

    def show_progress(self, done: int, total: int) -> None:
        in_place = self.stderr.isatty() and done < total
        if in_place or done == total or done % 10_000 == 0:
            self.stderr.write(
                f"Replayed {done:,} of {total:,}", style_func=str, ending="\r" if in_place else "\n"
            )


def _as_section(version: PolicyVersion | None) -> str:
    if version and (text := comments.nested(version.source, "policy", version.document)):
        return text
    return documents.to_yaml({"policy": version.document if version else {}})


def _read(file: Path) -> Policy:
    try:
        content = documents.read(file)
        return document.read(
            content["policy"] if isinstance(content, dict) and "policy" in content else content
        )
    except Invalid as error:
        raise CommandError(f"{file} cannot be used.{error.as_lines()}") from None
