import pytest

from tests.support.mail import body
from tests.support.waiting import until


def test_after_kill_9_open_reviews_can_be_decided_and_their_deadlines_fire(new_site, backend, mail_server):
    site = new_site(backend, EMAIL_URL=mail_server.url).populate()
    mail_server.stop()
    if backend == "postgres":
        site.own_redis()
    site.start()
    agent, rita = site["support-bot"], site["rita"]
    lasting = [agent.propose("refund", {"number": number}) for number in range(20)]
    brief = [agent.propose("email", {"number": number}, timeout_seconds=3) for number in range(5)]

    site.kill()
    mail_server.start()
    if backend == "postgres":
        site.own_redis()
    site.start()

    # Nobody reads these reviews, so only the sweep can have expired them.
    until(lambda: all(review["id"] in "".join(map(body, mail_server.to("ada"))) for review in brief))
    assert all(rita.approve(review).expect(409)["state"] == "expired" for review in brief)
    assert all(rita.approve(review).expect(200)["state"] == "approved" for review in lasting)


@pytest.mark.services
def test_a_dead_broker_fails_no_request_and_its_return_loses_no_mail(new_site, mail_server):
    site = new_site("postgres", EMAIL_URL=mail_server.url).populate()
    site.own_redis()
    site.start()
    agent = site["support-bot"]
    agent.propose()
    until(lambda: mail_server.to("rita"))

    site.kill("redis")
    agent.propose()
    assert site["rita"].approve(agent.propose(timeout_seconds=600)).status_code == 200
    site.own_redis()

    until(lambda: len(mail_server.to("rita")) >= 2)
