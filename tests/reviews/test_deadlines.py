from reviews.models import Review


def test_a_decision_after_the_deadline_is_refused_even_if_no_sweep_has_run(agent, reviewer, clock):
    review = agent.propose(timeout_seconds=60)
    clock.advance(seconds=61)

    reply = reviewer.approve(review)

    assert reply.expect(409)["state"] == "expired"
    assert Review.objects.get().state == "expired"


def test_reading_a_review_shows_that_it_has_expired(agent, clock):
    review = agent.propose(timeout_seconds=60)
    clock.advance(seconds=61)

    review = agent.get(review)

    assert (review["state"], review["feedback"]["retryable"]) == ("expired", True)


def test_the_sweep_expires_a_review_once_and_tells_the_owner(agent, clock, background, mailoutbox):
    review, later = agent.propose(timeout_seconds=60), agent.propose(timeout_seconds=600)
    clock.advance(seconds=61)

    background()
    background()

    assert agent.pending() == [later]
    assert agent.events(review) == ["review.created", "review.expired"]
    [mail] = mailoutbox
    assert mail.to == ["olive@example.com"]
    assert review["url"] in mail.body


def test_one_bad_row_does_not_block_the_sweep(agent, clock, background, caplog):
    bad, good = agent.propose(timeout_seconds=10), agent.propose(timeout_seconds=20)
    Review.objects.filter(pk=bad["id"]).update(state="approved", execution="no such state")
    clock.advance(seconds=61)

    background()

    assert Review.objects.get(pk=good["id"]).state == "expired"
    assert bad["id"] in caplog.text
