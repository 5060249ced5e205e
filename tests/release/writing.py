"""Has a release fill an installation, kills it in the middle of its work, and takes its backup."""

from pathlib import Path

from tests.release import calls, configuration, reading
from tests.release.history import History
from tests.support.endpoint import Endpoint
from tests.support.site import Site
from tests.support.waiting import at_once, free_port, until

IN_FLIGHT = len(calls.IN_FLIGHT) * len(calls.STEP_WAYS)  # As many of the agents' calls.


def new_site(folder, backend, **options):
    """It has a broker of its own, so no background work happens until a worker is started."""
    settings = {
        "SECONDKEY_BASE_URL": "http://localhost",
        "SECONDKEY_OUTBOUND_ALLOW": "127.0.0.1",
        "SECONDKEY_OUTCOME_WINDOW": "1d",
    }
    site = Site(folder, backend, **settings, **options)
    site.own_redis()
    return site


class Written:
    """What a release left behind, and what it showed just before."""

    def __init__(self, release, backend, folder, cleanup):
        self.endpoint, self.offline_port = cleanup.enter_context(Endpoint()), free_port()
        self.site = site = new_site(folder, backend, command=release.scripts / "secondkey")
        cleanup.callback(site.close)
        site.environment.pop("PYTHONPATH", None)  # It could put today's code before the release's.
        self.endpoint.answers |= {"call": self._answer, "fragile": calls.REFUSED, "callback": calls.UNCLEAR}
        site.configure(**configuration.sections(self.endpoint, f"http://127.0.0.1:{self.offline_port}"))
        self.history = history = History(site, self.endpoint)

        self._write_long_ago(release)
        site.start()
        history.wait_for_old_deadlines()
        history.write_reviews()
        history.write_grants_and_budgets()
        history.write_runs()
        history.write_listings()
        history.wait_until_quiet()
        self._interrupt_calls()
        self.head = site.run("audit", "verify").stdout.split()[-1]
        history.write_with_no_worker()  # So these events are not sealed yet.

        self.api = reading.api(site)
        self.attempts = reading.attempts(site, self.api["ada: runs"])
        self.webhook_secret = reading.webhook_secret(site)
        history.write_deadlines()
        site.kill("web")
        self.backup = site.folder / "backup.gz"
        self.events, _ = at_once(lambda: reading.events(site), lambda: site.run("backup", self.backup))

        self.requests = list(self.endpoint.received)
        self.offline = cleanup.enter_context(Endpoint(self.offline_port))

    def _answer(self, body):
        answer = calls.CASES[body["case"]].released_answer
        return self.endpoint.stall(body) if answer is calls.STALLS else answer

    def _write_long_ago(self, release):
        site, script = self.site, Path(__file__).with_name("a_month_ago.py")
        broker = site.environment.pop("BROKER_URL")
        site.spawn("web", release.scripts / "python", "-P", script, "serve", "--port", str(site.port))
        site.wait_until_up()
        self.history.write_long_ago()
        site.kill("web")
        site.environment["BROKER_URL"] = broker
        site.run("purge", "--older-than", "7d")

    def _interrupt_calls(self):
        site = self.site
        site.kill("worker")
        self.history.write_calls()
        site.environment["SECONDKEY_STEP_THREADS"] = str(IN_FLIGHT)
        site.spawn("worker", site.command, "worker")
        del site.environment["SECONDKEY_STEP_THREADS"]

        def stalled():
            cases = [calls.CASES[body["case"]] for body in self.endpoint.bodies("call")]
            return sum(case in calls.IN_FLIGHT for case in cases)

        until(lambda: stalled() == 2 * IN_FLIGHT and self.endpoint.calls("callback"))
        site.kill("worker", "beat")
