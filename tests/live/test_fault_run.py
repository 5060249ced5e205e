import pytest

from benchmarks.faults.run import run


@pytest.mark.services
def test_the_promises_hold_while_every_process_is_killed_in_turn():
    result = run(cases=30, seed=1, every=0.5)

    assert result.kills.keys() == {"web", "worker", "beat", "redis", "postgres"}
    assert result.freezes
    assert result.effects > 10
    assert not any(result.breaches.values()), result
