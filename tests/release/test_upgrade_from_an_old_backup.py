"""A release's backup may be older than what has run, so today's restore must distrust its open calls."""

from contextlib import ExitStack
from itertools import product

import pytest

from tests.release import calls, upgrading

pytestmark = pytest.mark.release


def test_no_call_that_was_open_in_the_backup_is_made(written_on, tmp_path):
    written = written_on("postgres")
    with ExitStack() as cleanup:
        today = upgrading.Upgraded(
            written, upgrading.restored(written, "postgres", tmp_path / "site", cleanup)
        )
        ada, bot = today["ada"], today["support-bot"]

        assert bot.post("reviews", tool="refund", arguments={}).expect(409)["code"] == "stopped"
        ada.post("stops/lift")
        ada.post("stops/lift", agent="stopped-bot")
        fresh = bot.start("step-plain", {"way": "fresh", "case": "queued"})

        assert ada.run(fresh, "?wait=60")["state"] == "completed"
        assert [body["way"] for body in today.endpoint.bodies("call")] == ["fresh"]
        assert written.offline.received == []
        for way, case in product(calls.WAYS, calls.CASES.values()):
            assert today.state(way, case) == (case.ends if case in calls.ENDED else "unknown"), (
                way,
                case.name,
            )
        assert bot.claim(today.reviews["approved"]).expect(409)["execution"] == "unknown"
        assert "is whole" in today.site.run("audit", "verify", "--head", written.head).stdout
