"""Races between real server processes, on each database."""

from collections import Counter
from functools import partial

from tests.support.api import Caller
from tests.support.waiting import at_once, free_port

PEOPLE = [f"person{number}" for number in range(20)]


def test_races_across_two_servers_have_one_winner_and_no_500(new_site, backend):
    site = new_site(backend).populate(users=[{"username": name, "roles": ["reviewers"]} for name in PEOPLE])
    urls = [site.serve(), site.serve(name="second", port=free_port())]
    people = [Caller(site.keys[name], url=urls[index // 2 % 2]) for index, name in enumerate(PEOPLE)]
    agents = [Caller(site.keys["support-bot"], url=url) for url in urls] * 5
    agent = agents[0]

    for round in range(4):
        body = {"tool": "refund", "arguments": {"round": round}, "idempotency_key": f"round {round}"}
        creates = at_once(*[partial(each.post, "reviews", body) for each in agents])
        assert Counter(reply.status_code for reply in creates) == {201: 1, 200: 9}
        assert len({reply["id"] for reply in creates}) == 1

        review = creates[0].json()
        votes = at_once(
            *[partial(p.decide, review, "approve" if i % 2 else "reject") for i, p in enumerate(people)]
        )
        assert Counter(reply.status_code for reply in votes) == {200: 1, 409: 19}
        settled = agent.get(review)
        assert {(reply["state"], reply["decided_by"]) for reply in votes} == {
            (settled["state"], settled["decided_by"])
        }
        assert len(settled["votes"]) == 1

        review = people[0].approve(agent.propose()).expect(200)
        claims = at_once(*[partial(each.claim, review) for each in agents])
        assert Counter(reply.status_code for reply in claims) == {200: 1, 409: 9}

        review = people[0].approve(agent.propose()).expect(200)
        replies = at_once(partial(agents[1].claim, review), partial(people[0].act, review, "cancel"))
        assert sorted(reply.status_code for reply in replies) == [200, 409]
