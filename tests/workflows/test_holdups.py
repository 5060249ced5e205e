"""What a run's page says while the run cannot move, and settling a step whose result is needed."""

import pytest

from tests.support.endpoint import Raw
from tests.support.pages import field_errors, words


def call(id, **keys):
    return {"id": id, "type": "agent", "agent_id": "worker"} | keys


TELL = call("tell", input={"receipt": "{{pay.receipt}}"})


@pytest.fixture
def unclear(play, endpoint):
    """Starts a run whose first call ends as unknown."""
    endpoint.answers["worker"] = iter([Raw(504), {}, {}])
    return play


def page_of(run):
    return f"/admin/workflows/run/{run.id}/"


def settle(person, run, **typed):
    return person.browser.post(page_of(run), {"step": "pay", "resolution": "succeeded"} | typed)


@pytest.mark.parametrize("result", ["", '{"recipt": 1}', "{oops"])
def test_it_happened_needs_the_result_that_a_later_step_reads(unclear, administrator, result):
    run = unclear(call("pay"), TELL)

    page = settle(administrator, run, reason="Asked the bank.", result=result)

    assert (page.status_code, len(field_errors(page)), run()["state"]) == (400, 1, "blocked")
    assert "Asked the bank." in page.text
    assert "pay.receipt (in tell)" in words(page)
    settle(administrator, run, result='{"receipt": "R-1"}')
    assert run()["state"] == "completed"


def test_settling_on_the_review_cannot_leave_out_the_result_either(unclear, reviewer, administrator):
    run = unclear(call("pay", requires_approval=True), TELL)
    reviewer.approve(review := run.review("pay")).expect(200)
    assert run()["state"] == "blocked"

    page = reviewer.browser.post(f"/admin/reviews/review/{review['id']}/", {"settle": "succeeded"})

    assert "on the run's page" in words(page)
    assert reviewer.get(review)["execution"]["state"] == "unknown"
    assert administrator.on_run(run(), "steps/pay/settle", resolution="succeeded")["code"] == "result_needed"


def test_the_result_of_a_sub_runs_last_step_is_needed_by_the_outer_run(define, unclear, administrator):
    define(call("pay"), name="inner")
    unclear({"id": "pay", "type": "workflow", "workflow": "inner"}, TELL)
    [inner] = administrator.read("runs?workflow=inner")["results"]

    assert administrator.on_run(inner, "steps/pay/settle", resolution="succeeded").status_code == 400


def test_no_result_is_needed_for_a_handler_or_for_what_is_only_shown(unclear, administrator):
    shown = {"id": "ok", "type": "approval", "context": "{{pay.receipt}}", "depends_on": "pay"}
    run = unclear(call("pay", on_error="sorry"), shown, call("sorry", input={"why": "{{pay.error}}"}))

    assert settle(administrator, run).status_code == 302
    assert run()["state"] == "waiting"


def test_what_was_typed_is_shown_if_someone_else_settled_first(unclear, administrator):
    run = unclear(call("pay"))
    settle(administrator, run)

    assert "Asked the bank." in settle(administrator, run, reason="Asked the bank.").text


def test_the_page_says_that_the_stop_switch_holds_the_run(play, reviewer, administrator):
    run = play({"id": "ok", "type": "approval"}, call("pay"))
    administrator.post("stops", reason="Runaway.").expect(201)
    assert "will be held" in words(administrator.browser.get(page_of(run)))

    reviewer.approve(run.review("ok")).expect(200)
    run()

    said = "Held at pay. The stop switch is on for everything. Runaway."
    assert said in words(administrator.browser.get(page_of(run)))


def test_the_page_says_that_the_only_approver_may_not_vote(play, reviewer):
    run = play({"id": "ok", "type": "approval"}, on_behalf_of="rita")

    assert "rita may not vote, because it was requested" in words(reviewer.browser.get(page_of(run)))
