"""The guard that limits an installed agent or workflow to its approved manifest."""

from dataclasses import dataclass
from typing import Any

from django.db.models import Model

from accounts.models import Agent
from core import outbound
from core.errors import Conflict, Forbidden
from marketplace.manifests import sets_host_header
from marketplace.models import Installation, Pin, Submission
from reviews import guards


@dataclass(frozen=True)
class ManifestGuard(guards.Guard):
    installation: Installation
    submission: Submission
    confines = True

    @property
    def origin(self) -> str:
        return f"{self.submission.version} of {self.submission.listing}"

    def halt(self) -> Conflict | None:
        state = self.installation.state_at(self.submission)
        why = {
            "removed": f'"{self.installation}" has been uninstalled.',
            "quarantined": f'The listing "{self.installation.listing}" is in quarantine.',
            "revoked": f'Version {self.submission.version} of "{self.installation.listing}" was revoked.',
        }
        return Conflict(why[state], code=state) if state in why else None

    def objection(self, tool: str, arguments: dict[str, Any]) -> str:
        manifest = self.submission.declared
        if tool == "http":
            if sets_host_header(arguments):
                return "An installed agent cannot set the Host header."
            return self._objection_to_host(url if isinstance(url := arguments.get("url"), str) else "")
        if tool.startswith("agent:") and (agent := tool.removeprefix("agent:")):
            return "" if agent in manifest.agents else self._undeclared("agent", agent)
        return "" if tool in manifest.tools else self._undeclared("tool", tool)

    def check_callback(self, url: str) -> None:
        if url and (objection := self._objection_to_host(url)):
            raise Forbidden(objection, code="undeclared")

    def check_workflow(self, name: str) -> None:
        if name not in self.submission.declared.agents:
            raise Forbidden(self._undeclared("agent", name), code="undeclared")

    def _objection_to_host(self, url: str) -> str:
        if self.submission.declared.reaches(url):
            return ""
        host, port = outbound.address_of(url) or ("", 0)
        return self._undeclared("host", f"{host}:{port}") if host else "That is not an HTTP URL."

    def _undeclared(self, kind: str, name: str) -> str:
        return f'The manifest of {self.submission} does not declare the {kind} "{name}".'


@guards.register
def find(holder: Model, lock: bool) -> ManifestGuard:
    own = {"agent": holder} if isinstance(holder, Agent) else {"pins__version": holder.pk}
    if lock:
        # Lock in a query of its own. After waiting for a lock, PostgreSQL does not read joined rows again.
        Installation.objects.select_for_update(of=["self"], no_key=True).get(**own)
    if isinstance(holder, Agent):
        installation = Installation.objects.select_related("listing", "submission__listing").get(**own)
        return ManifestGuard(installation, installation.submission)
    pin = Pin.objects.select_related("installation__listing", "submission__listing").get(version=holder.pk)
    return ManifestGuard(pin.installation, pin.submission)
