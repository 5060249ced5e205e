from collections import Counter

import pytest

import secondkey
from tests.support.relay import Relay
from tests.support.waiting import free_port


def test_a_waiting_call_rides_out_a_killed_server(new_site, scene_on, refund, ledger):
    scene = scene_on(new_site().populate().start())
    call = scene.start(refund, "A-1", 5)
    review = scene.review()

    scene.site.kill()
    scene.site.start()
    scene.rita.approve(review)

    assert call.result() == {"receipt": 1}
    assert len(scene.reviews()) == len(ledger) == 1


@pytest.mark.parametrize(
    "instead", [None, (502, b"Bad gateway"), (200, b"<html>"), (200, b'{"state": "approved"}')]
)
def test_losing_the_first_reply_to_every_request_still_runs_it_once(scene, refund, ledger, instead):
    seen = Counter()

    def lose_first(path, reply):
        seen[route := path.split("?")[0]] += 1
        return instead if seen[route] == 1 else (reply.status_code, reply.content)

    with Relay(scene.site.url, lose_first) as relay:
        call = scene.start(refund, "A-1", 5, gate={"url": relay.url})
        scene.rita.approve(scene.review())
        call.result()

    assert len(scene.reviews()) == len(ledger) == 1
    assert scene.agent.events(scene.review())[-2:] == ["review.claimed", "review.succeeded"]


@pytest.mark.parametrize(
    ("forge", "error"),
    [
        (lambda reply: None, secondkey.Unavailable),
        (lambda reply: (200, reply.content.replace(b'_you":true', b'_you":"yes"')), secondkey.AlreadyClaimed),
    ],
)
def test_without_a_clear_yes_to_its_claim_the_function_never_runs(scene, refund, ledger, forge, error):
    def tamper(path, reply):
        return forge(reply) if path.endswith("/claim") else (reply.status_code, reply.content)

    with Relay(scene.site.url, tamper) as relay:
        call = scene.start(refund, "A-1", 5, gate={"url": relay.url, "retry_for": 0.3})
        scene.rita.approve(scene.review())

        assert isinstance(call.exception(), error)
    assert ledger == []


def test_an_outcome_that_cannot_be_reported_does_not_look_like_a_failure(scene, refund, caplog):
    def tamper(path, reply):
        return None if path.endswith("/outcome") else (reply.status_code, reply.content)

    with Relay(scene.site.url, tamper) as relay:
        call = scene.start(refund, "A-1", 5, gate={"url": relay.url, "retry_for": 0.3})
        scene.rita.approve(scene.review())

        assert call.result() == {"receipt": 1}
    assert "not on record" in caplog.text


def test_a_server_that_is_down_is_never_a_yes(scene, refund, ledger):
    call = scene.start(refund, "A-1", 5, gate={"url": f"http://127.0.0.1:{free_port()}", "retry_for": 0.2})

    assert isinstance(call.exception(), secondkey.Unavailable)
    assert ledger == []
