"""Has today's code take over what a release wrote."""

from tests.release import calls, reading
from tests.release.writing import new_site
from tests.support.site import COMMAND


def in_place(written):
    written.site.command = COMMAND
    return written.site


def restored(written, backend, folder, cleanup, *options):
    site = new_site(folder, backend)
    cleanup.callback(site.close)
    site.keys = written.site.keys
    site.run("restore", written.backup, *options)
    return site


class Upgraded:
    """It reads everything before the first worker starts, so that what differs is the upgrade's doing."""

    def __init__(self, written, site):
        self.written, self.site, self.endpoint = written, site, written.endpoint
        self.reviews, self.runs, self.calls = (
            written.history.reviews,
            written.history.runs,
            written.history.calls,
        )
        for endpoint in (written.endpoint, written.offline):
            endpoint.received.clear()
            endpoint.answers = {"call": lambda body: calls.CASES[body["case"]].later_answer}

        site.serve()
        self.api = reading.api(site)
        self.attempts = reading.attempts(site, written.api["ada: runs"])
        site.spawn("worker", site.command, "worker")
        site.spawn("beat", site.command, "beat")

    def __getitem__(self, name):
        return self.site[name]

    def state(self, way, case):
        return calls.state(self["ada"], way, self.calls[way, case.name])

    def requests(self, way, case, among=None):
        among = self.endpoint.received + self.written.offline.received if among is None else among
        about = {"way": way, "case": case.name}
        return [each for each in among if each.path == "/call" and about.items() <= each.body.items()]

    def notes(self, run):
        """The steps of this run that today's code has called."""
        return [body["step"] for body in self.endpoint.bodies("note") if body["run"] == run["id"]]
