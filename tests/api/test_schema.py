"""Valid and invalid requests, generated from /api/schema. SCHEMA_EXAMPLES=100 makes a longer run."""

import os

import pytest
import schemathesis
from django.db import transaction
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from tests.api.conftest import Target

EXAMPLES = int(os.environ.get("SCHEMA_EXAMPLES", 3))
CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


def send(case, caller):
    """Each request is rolled back, so the next finds the same rows. Only ASGI holds a `wait`."""
    with transaction.atomic():
        reply = case.call(headers={"Authorization": f"Bearer {caller.key}"})
        transaction.set_rollback(True)
    case.validate_response(reply, checks=CHECKS)
    return reply


def explore(operation, target, callers):
    """Returns the callers whose request succeeded."""
    served, tried = {}, set()

    def cases(mode):
        return operation.as_strategy(mode, path_parameters=target.path or None)

    def attempt(case, left_generated):
        if isinstance(case.body, dict):
            case.body |= {key: value for key, value in target.body.items() if key not in left_generated}
        # Everyone sends the first, simplest case. The rest go to someone who gets past the door.
        names = [sorted(served)[len(tried) % len(served)]] if served else list(callers)
        tried.add(case.id)
        for name in names:
            if send(case, callers[name]).status_code < 300:
                served[name] = callers[name]

    has_input = operation.body or operation.query
    for mode in list(GenerationMode) if has_input else [GenerationMode.POSITIVE]:
        some_keys = st.sets(st.sampled_from(list(target.body))) if target.body else st.just(set())
        limits = settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=HealthCheck)
        limits(given(cases(mode), some_keys)(attempt))()
    return served


@pytest.mark.slow
def test_every_operation_can_succeed_and_every_reply_fits_the_schema(application, targets, callers, subtests):
    schema = schemathesis.openapi.from_wsgi("/api/schema?format=json", application)
    schema.config.generation.update(with_security_parameters=False)  # Or it would spoil the real keys.

    for found in schema.get_all_operations():
        operation = found.ok()
        name = operation.definition.raw["operationId"]
        with subtests.test(name):
            target = targets.pop(name, Target({}, {}))
            assert explore(operation, target, callers), "No request succeeded. Give it a target."

    assert not targets, "The schema has no such operations."
