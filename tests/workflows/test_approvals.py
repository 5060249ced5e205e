import pytest

from tests.support import cast
from tests.support.mail import body
from tests.workflows.building import agent_step, branch, call, gate, states, sub


def test_later_steps_read_the_decision_and_the_data_as_edited(play, reviewer, endpoint):
    run = play(
        gate("ok", data={"amount": "{{workflow.input.n}}"}), call("pay", body="{{ok}}"), input={"n": 500}
    )
    review = run.review("ok")
    assert (review["run_id"], review["node_id"], review["arguments"]) == (run.id, "ok", {"amount": 500})

    decided = reviewer.approve(review, arguments={"amount": 50}, reason="Less.").expect(200)
    run()

    [result] = endpoint.bodies("pay")
    assert result.pop("decided_at")[:19] == decided["decided_at"][:19]
    assert result == {
        "decision": "approve",
        "decision_reason": "Less.",
        "approver": "rita",
        "data": {"amount": 50},
    }


def test_a_gated_call_sends_exactly_what_was_approved_once(play, agent, reviewer, endpoint, mailoutbox):
    email = {"to": "sam@example.com", "subject": "We are on it", "body": "Hello"}
    run = play(
        agent_step(
            "refund", requires_approval=True, input={"amount": "{{workflow.input.n}}", "currency": "EUR"}
        ),
        {"id": "tell", "type": "tool", "tool_name": "email", "input": email, "depends_on": []},
        input={"n": 500},
    )
    review = run.review("refund")
    assert (review["tool"], review["arguments"]) == ("agent:worker", {"amount": 500, "currency": "EUR"})

    for _ in range(5):
        reviewer.approve(review, arguments={"amount": 50, "currency": "EUR"}).expect(200)
        assert agent.claim(review).expect(409)["code"] == "run_by_server"
        run()

    assert endpoint.bodies("worker") == [{"amount": 50, "currency": "EUR"}]
    assert [mail.subject for mail in mailoutbox].count("We are on it") == 1
    execution = reviewer.get(review)["execution"]
    assert (execution["state"], execution["by"], execution["result"]["amount"]) == ("succeeded", "server", 50)


def test_a_tool_that_requires_approval_gates_every_step_that_calls_it(play, apply, endpoint):
    apply({"tools": [{"name": "wire", "requires_approval": True, "runs": endpoint.runs("wire")}]})

    run = play({"id": "a", "type": "tool", "tool_name": "wire", "requires_approval": False})

    assert (run()["state"], endpoint.received) == ("waiting", [])


def test_an_edit_that_could_not_run_is_refused(play, reviewer):
    review = play(call("a", editable=True)).review("a")

    assert (
        reviewer.approve(review, arguments={"method": "POST"}).expect(400)["errors"][0]["path"]
        == "arguments.url"
    )


def test_an_approval_that_no_worker_used_in_time_runs_nothing(play, reviewer, endpoint, clock):
    run = play(call("a", requires_approval=True))
    reviewer.approve(run.review("a"))
    clock.advance(days=4)

    assert (run()["state"], endpoint.received) == ("failed", [])


def test_a_missing_value_in_the_context_shows_as_missing(play):
    review = play(gate("ok", context={"n": "{{workflow.input.n}}"}, metadata={"k": 1})).review("ok")

    assert (review["context"], review["metadata"]) == ({"n": "(missing: workflow.input.n)"}, {"k": 1})


def test_a_rejection_ends_the_run_cancels_what_is_open_and_tells_people(play, reviewer, endpoint, smtp):
    run = play(gate("a"), call("pay"), gate("b", depends_on=[]))
    other = run.review("b")

    reviewer.reject(run.review("a"), reason="Too much.")

    assert (run()["state"], states(run())) == (
        "rejected",
        {"a": "rejected", "pay": "skipped", "b": "cancelled"},
    )
    assert reviewer.approve(other).expect(409)["state"] == "cancelled"
    for owner in ("olive", "ada"):
        [mail] = smtp.to(owner)
        assert mail["Subject"] == "A run of flow was rejected"
        assert all(
            text in body(mail, kind) for text in ("Too much.", run()["url"]) for kind in ("plain", "html")
        )


def test_on_reject_takes_its_branch_instead(play, reviewer, endpoint):
    run = play(
        gate("a", on_reject="sorry"), call("pay"), call("sorry", body={"why": "{{a.decision_reason}}"})
    )

    reviewer.reject(run.review("a"), reason="No.")

    assert run()["state"] == "completed"
    assert [(request.path, request.body) for request in endpoint.received] == [("/sorry", {"why": "No."})]


@pytest.mark.parametrize("swept", [True, False])
@pytest.mark.parametrize(
    ("on_timeout", "state", "ran"),
    [
        ("expire", "expired", []),
        ({"step": "late"}, "completed", ["/late"]),
        ("approve", "completed", ["/pay"]),
    ],
)
def test_a_timeout_acts_once_and_a_late_vote_is_refused(
    play, reviewer, endpoint, clock, swept, on_timeout, state, ran
):
    late = [call("late")] if ran == ["/late"] else []
    run = play(gate("a", timeout_seconds=2, on_timeout=on_timeout), call("pay"), *late)
    review = run.review("a")
    clock.advance(seconds=3)
    if swept:
        run()

    assert reviewer.approve(review).status_code == 409

    assert (run()["state"], [request.path for request in endpoint.received]) == (state, ran)
    assert reviewer.get(review)["decided_by_kind"] == ("timeout" if on_timeout == "approve" else "system")


def test_reading_a_run_applies_its_deadline(define, agent, clock):
    define(gate("a", timeout_seconds=2))
    run = agent.start("flow")
    clock.advance(seconds=3)

    assert agent.run(run)["state"] == "expired"


def test_an_escalation_hands_the_review_on_once(play, reviewer, clock, mailoutbox):
    director = cast.person("dora", "directors")
    steps = [gate("a", timeout_seconds=60, on_timeout="escalate", escalate_to={"directors": 1})]
    decided, ignored = play(*steps), play()
    clock.advance(seconds=61)

    assert decided.review("a")["approvers"] == {"directors": 1}
    assert mailoutbox[-1].to == ["dora@example.com"]
    assert reviewer.approve(decided.review("a")).status_code == 403
    director.approve(decided.review("a")).expect(200)
    clock.advance(seconds=61)
    assert (decided()["state"], ignored()["state"]) == ("completed", "expired")


def test_a_quorum_needs_different_people_and_an_edit_voids_earlier_votes(play, reviewer):
    both, fin = cast.person("bo", "reviewers", "finance"), cast.person("fin", "finance")
    run = play(gate("a", approvers={"reviewers": 1, "finance": 1}, data={"n": 1}))
    original = run.review("a")
    assert both.approve(original)["state"] == both.approve(original)["state"] == "pending"

    edited = fin.approve(original, arguments={"n": 2}).expect(200)

    assert (edited["state"], [vote["void"] for vote in edited["votes"]]) == ("pending", [True, False])
    assert reviewer.approve(original).expect(409)["code"] == "stale_payload"
    patch = reviewer.request(
        "PATCH", f"/api/features/executions/review/{edited['id']}", {"status": "APPROVED"}
    )
    assert patch.status_code == 409
    assert both.approve(edited)["state"] == "approved"


def test_neither_the_starter_nor_the_requester_approves_even_in_a_sub_run(define, play, reviewer, colleague):
    define(gate("ok"), name="inner")
    play(sub("s", "inner"), by=reviewer, on_behalf_of="colin")
    [review] = reviewer.pending()

    assert reviewer.approve(review).status_code == colleague.approve(review).status_code == 403
    assert not reviewer.browser.get("/admin/").context["waiting"]


def test_a_step_can_allow_self_approval(play, reviewer):
    run = play(gate("ok", allow_self_approval=True), by=reviewer)

    assert reviewer.browser.get("/admin/").context["waiting"]
    assert reviewer.approve(run.review("ok")).status_code == 200


def test_with_distinct_approvers_each_level_needs_another_person(define, play, reviewer, colleague):
    define(gate("ok"), name="inner")
    run = play(sub("one", "inner"), sub("two", "inner", depends_on=[]), distinct_approvers=True)
    first, second = reviewer.pending()

    reviewer.approve(first).expect(200)

    assert reviewer.approve(second).expect(403)["code"] == "other_level"
    assert not reviewer.browser.get("/admin/").context["waiting"]
    colleague.approve(second).expect(200)
    assert run()["state"] == "completed"


@pytest.mark.parametrize(("decision", "state"), [("rush", "completed"), ("never", "rejected")])
def test_a_custom_option_has_the_outcome_that_it_declares(play, reviewer, decision, state):
    options = [
        {"value": "rush", "label": "Rush it", "outcome": "approve"},
        {"value": "never", "outcome": "reject"},
    ]
    run = play(gate("a", approval_options=options))
    assert reviewer.approve(run.review("a")).status_code == 400

    reviewer.decide(run.review("a"), decision).expect(200)

    assert (run()["state"], run()["steps"]["a"]["output"]["decision"]) == (state, decision)


def test_request_changes_runs_the_loop_again_with_feedback_until_the_rounds_end(play, reviewer, endpoint):
    run = play(
        call("before"),
        agent_step("draft", input={"topic": "lamps"}),
        call("spellcheck", body="{{draft}}"),
        gate("ok", revise={"step": "draft", "max_rounds": 1}, context="{{draft}}"),
        call("publish"),
    )
    first = run.review("ok")
    assert reviewer.decide(first, "request_changes").expect(400)["code"] == "reason_required"

    reviewer.decide(first, "request_changes", reason="Shorter.").expect(200)

    second = run.review("ok")
    assert endpoint.bodies("worker") == [{"topic": "lamps"}, {"topic": "lamps", "feedback": "Shorter."}]
    assert len({request.headers["Idempotency-Key"] for request in endpoint.calls("worker")}) == 2
    assert (len(endpoint.calls("before")), len(endpoint.calls("spellcheck"))) == (1, 2)
    assert second["context"]["feedback"] == "Shorter."
    assert reviewer.approve(first).status_code == 409
    assert "No rounds of changes are left" in second["options"][-1]["consequence"]

    reviewer.decide(second, "request_changes", reason="Again.")

    assert (run()["state"], endpoint.calls("publish")) == ("rejected", [])


def test_a_yes_to_the_old_draft_does_not_let_the_new_one_through(play, reviewer, endpoint):
    run = play(
        agent_step("draft"),
        gate("legal"),
        call("archive"),
        gate("editor", depends_on=["draft"], revise={"step": "draft"}),
        call("publish", depends_on=["legal", "editor"], body="{{draft}}"),
    )
    reviewer.approve(run.review("legal"))
    reviewer.decide(run.review("editor"), "request_changes", reason="Bolder.")

    reviewer.approve(run.review("editor"))
    assert (run()["state"], endpoint.calls("publish")) == ("waiting", [])
    reviewer.approve(run.review("legal"))

    assert run()["state"] == "completed"
    assert (endpoint.bodies("publish"), len(endpoint.calls("archive"))) == ([{"feedback": "Bolder."}], 1)


def test_request_info_mails_the_requester_who_replies_on_the_page(play, reviewer, smtp):
    sam = cast.person("sam")
    run = play(gate("a", approval_options=["approve", "request_info"]), on_behalf_of="sam@example.com")
    review = run.review("a")

    for _ in range(2):
        assert reviewer.decide(review, "request_info", reason="Which supplier?")["state"] == "pending"
    run()
    [mail] = smtp.to("sam")
    assert "Which supplier?" in body(mail)
    assert review["url"] in body(mail)
    sam.browser.post(review["url"], {"message": "Acme."})

    assert [message["text"] for message in run.review("a")["messages"]] == ["Which supplier?", "Acme."]
    assert "Acme." in body(smtp.to("rita")[-1])
    assert reviewer.approve(review).status_code == 200


def test_a_channel_of_none_sends_nothing(play, mailoutbox):
    play(gate("a", notification_channel="none"))

    assert mailoutbox == []


def test_an_agent_that_sends_a_runs_id_joins_nothing(play, agent, reviewer):
    run = play(gate("a"))

    reviewer.approve(agent.propose(run_id=run.id, node_id="a"))
    stray = agent.propose(run_id=run.id)

    assert run()["state"] == "waiting"
    agent.on_run({"id": run.id}, "cancel")
    assert agent.get(stray)["state"] == "pending"


def test_the_page_says_what_came_before_and_what_each_answer_does(play, reviewer, endpoint):
    endpoint.answers["worker"] = {"verdict": "looks-odd"}
    steps = [
        agent_step("score"),
        branch("c", "true", if_true="ok"),
        gate("ok", on_reject="sorry"),
        call("pay"),
    ]
    review = play(*steps, call("sorry")).review("ok")

    html = reviewer.browser.get(review["url"]).text

    for text in [
        "Step <code>ok</code> of flow",
        "looks-odd",
        "Next, pay sends POST",
        "Next, sorry sends POST",
    ]:
        assert text in html


def test_a_side_call_that_would_carry_the_old_draft_past_a_revision_is_refused(define):
    loop = [agent_step("draft"), call("pdf"), gate("editor", depends_on=["draft"], revise={"step": "draft"})]

    for last in [
        call("publish", depends_on=["pdf", "editor"]),
        call("b", depends_on=["pdf"], body="{{draft}}"),
    ]:
        assert 'what "pdf" made of the old version' in define(*loop, last, status=400)["detail"]
    define(*loop[:2], loop[2] | {"depends_on": ["pdf"]}, call("publish"))


def test_an_editor_cannot_waive_the_person_that_a_tool_requires(define, play, apply, endpoint, clock):
    eddie = cast.person("eddie", "finance")
    flow = {"name": "flow", "definition": {"steps": [gate("a")]}, "owner": "eddie"}
    apply(
        {
            "tools": [{"name": "wire", "requires_approval": True, "runs": endpoint.runs("wire")}],
            "workflows": [flow],
        }
    )
    waived = {"on_timeout": "approve", "approval_timeout_seconds": 1}
    define({"id": "a", "type": "tool", "tool_name": "wire"} | waived, by=eddie)

    run = play()
    clock.advance(seconds=2)

    assert (run()["state"], endpoint.received) == ("expired", [])


def test_a_role_listed_twice_needs_two_people(play):
    assert play(gate("a", approvers=["reviewers", "reviewers"])).review("a")["approvers"] == {"reviewers": 2}


def test_with_no_requester_a_question_goes_to_the_agents_owner(play, reviewer, owner, mailoutbox):
    run = play(gate("a", approval_options=["approve", "request_info"]))

    reviewer.decide(run.review("a"), "request_info", reason="Why?")

    assert owner.act(run.review("a"), "messages", text="Because.").status_code == 200
    assert mailoutbox[-1].to == ["olive@example.com"]


def test_a_sub_run_lists_its_own_reviews_and_not_those_of_a_step_in_other_letter_case(define, agent):
    define(gate("ok"), name="leaf")
    define(sub("s", "leaf"), name="inner")
    define(sub("a", "inner"), sub("A", "inner", depends_on=[]))

    run = agent.start("flow")

    assert len(run["reviews"]) == 2
    assert len(agent.run({"id": run["steps"][0]["sub_run_id"]})["reviews"]) == 1
