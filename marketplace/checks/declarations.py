"""Whether the workflow is valid, and stays within what the manifest declares."""

import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from core import outbound, placeholders
from core.errors import Fault
from marketplace import usage
from marketplace.checks.findings import Finding
from marketplace.manifests import Manifest, covers, sets_host_header
from marketplace.models import Severity, Submission
from workflows.language.checks import faults_in
from workflows.services.definitions import MAX_NESTING
from workflows.steps.base import Known

FIXED_ORIGIN = re.compile(r"https?://[^/?#{]*(?=[/?#]|\Z)", re.IGNORECASE)


def faults_of(manifest: Manifest) -> Iterator[Fault]:
    """Yield the faults that a definition would have on any server.

    Installing checks that its names exist here.
    """
    used = usage.names_in(manifest)
    names = used["role"], used["agent"], used["tool"], used["database"], manifest.sub_agents
    senders = {"agents": used["sending agent"], "users": used["user"]}
    known = Known(*names, environment=False, senders=senders)
    for part in manifest.parts:
        yield from (fault.under(part.path) for fault in faults_in(part.definition, known))

    calls, depth = usage.sub_agents_called(manifest), dict[str, int]()
    try:
        for name in TopologicalSorter(calls).static_order():
            depth[name] = max((depth[called] + 1 for called in calls[name]), default=0)
    except CycleError as error:
        yield Fault("manifest.sub_agents", f"These run each other: {' → '.join(error.args[1])}.")
    if depth.get("", 0) >= MAX_NESTING:
        yield Fault("manifest.sub_agents", f"Workflows may be nested at most {MAX_NESTING} deep.")


def invalid_definitions(submission: Submission) -> Iterator[Finding]:
    for fault in faults_of(submission.declared):
        yield Finding(Severity.HIGH, fault.path, fault.message, fault.hint)


def undeclared(submission: Submission) -> Iterator[Finding]:
    manifest = submission.declared
    for use in usage.uses(manifest):
        declared = {"tool": manifest.tools, "agent": manifest.agents}.get(use.kind)
        if declared is not None and use.name not in declared:
            yield _undeclared(use.path, use.kind, use.name)
    for path, spec in manifest.steps("http"):
        if sets_host_header(spec):
            message = "A Host header could send the request to an undeclared site. That call will be refused."
            yield Finding(Severity.HIGH, f"{path}.headers", message, "Remove it.")
    for path, host, port in _fixed_hosts(manifest):
        if not any(covers(each, host, port) for each in manifest.hosts):
            yield _undeclared(path, "host", host if port in (80, 443) else f"{host}:{port}")


def unused(submission: Submission) -> Iterator[Finding]:
    manifest = submission.declared
    if not manifest.runs_here:
        return
    used, hosts = usage.names_in(manifest), list(_fixed_hosts(manifest))
    idle = [("tools", name) for name in manifest.tools if name not in used["tool"]]
    idle += [("agents", name) for name in manifest.agents if name not in used["agent"]]
    if len(hosts) == len(list(manifest.steps("http"))):
        idle += [("hosts", name) for name in manifest.hosts if not any(covers(name, *at) for _, *at in hosts)]  # type: ignore[arg-type]
    called = set().union(*usage.sub_agents_called(manifest).values())
    idle += [("sub_agents", name) for name in manifest.sub_agents if name not in called]
    for key, name in idle:
        yield Finding(Severity.LOW, f"manifest.{key}", f'No step uses "{name}".', "Remove it.")


def urls_from_input(submission: Submission) -> Iterator[Finding]:
    for path, url in _urls(submission.declared):
        if not placeholders.PLACEHOLDER.search(url):
            continue
        if FIXED_ORIGIN.match(url):
            yield Finding(Severity.LOW, path, "The URL's path or query is built from the run's values.")
        else:
            message = "The URL's host is built from the run's values, so the input chooses where data goes."
            yield Finding(Severity.HIGH, path, message, "Write the host into the URL.")


def _undeclared(path: str, kind: str, name: str) -> Finding:
    message = f'It uses the {kind} "{name}", which the manifest does not declare. That call will be refused.'
    return Finding(Severity.HIGH, path, message, f"Add it to {kind}s, or remove the step.")


def _urls(manifest: Manifest) -> Iterator[tuple[str, str]]:
    for path, spec in manifest.steps("http"):
        if isinstance(spec.get("url"), str):
            yield f"{path}.url", spec["url"]


def _fixed_hosts(manifest: Manifest) -> Iterator[tuple[str, str, int]]:
    for path, url in _urls(manifest):
        if (origin := FIXED_ORIGIN.match(url)) and (address := outbound.address_of(origin[0])):
            yield path, *address
