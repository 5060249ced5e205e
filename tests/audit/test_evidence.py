import hashlib
import json
import re
from pathlib import Path

import pytest
from django.db import connection

from tests.attachments.samples import download, upload
from tests.facts.conftest import shop  # noqa: F401
from tests.marketplace.building import decide, submit
from tests.policy.building import ask, refund
from tests.support import commands
from tests.support.pages import words
from tests.support.site import ROOT
from tests.workflows.building import gate

CARD, OTHER_CARD = "4111111111111111", "5500005555555559"


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def evidence(reader, review):
    return reader.read(f"reviews/{review['id']}/evidence")


def printed(reader, review):
    page = reader.browser.get(f"/admin/reviews/review/{review['id']}/evidence/")
    assert page.status_code == 200
    return page


@pytest.fixture
def eventful(shop, agent, reviewer, colleague, background):  # noqa: F811
    """Its facts changed, it was edited, two people approved it, and it ran. Then the policy changed."""
    shop.open(ask(approvers={"reviewers": 2}, when="args.amount > 10"))
    shop.set("B-2", status="sent")
    said = [{"role": "user", "text": "It came <b>broken</b>"}]
    review = refund(agent, 50, transcript=said, attachments=[upload(agent)["id"]], on_behalf_of="olive")
    colleague.approve(review, reason="Looks right").expect(200)
    shop.set(status="returned")
    review = reviewer.act(review, "refresh").expect(200)
    edit = {"order_id": "B-2", "amount": 40}
    review = reviewer.approve(review, arguments=edit, reason="Wrong order", internal_note="I rang").expect(
        200
    )
    colleague.approve(review).expect(200)
    agent.claim(review, "c").expect(200)
    agent.report(review, "c", result={"receipt": "R-9"}).expect(200)
    shop.open(ask(when="args.amount > 999"))
    background()
    return review


def test_evidence_has_every_version_vote_and_the_rule_as_it_stood(eventful, auditor):
    found = evidence(auditor, eventful)

    assert [
        (v["version"], v["arguments"]["amount"], v["facts"]["order"]["status"]) for v in found["versions"]
    ] == [
        (1, 50, "delivered"),
        (2, 50, "returned"),
        (3, 40, "sent"),
    ]
    assert [(v["by"], v["version"], v["void"], v["internal_note"]) for v in found["votes"]] == [
        ("colin", 1, True, None),
        ("rita", 3, False, "I rang"),
        ("colin", 3, False, None),
    ]
    [rule] = found["rules"]
    assert (rule["policy_version"], rule["definition"]["when"]) == (1, "args.amount > 10")
    assert found["review"]["execution"]["result"] == {"receipt": "R-9"}
    assert download(auditor, found["review"]["attachments"][0]).status_code == 200
    file = auditor.browser.get(f"/admin/reviews/review/{eventful['id']}/evidence.json")
    assert file.json()["events"] == found["events"]


def test_an_outsider_can_check_evidence_with_sha256_alone(eventful, auditor):
    found, head = evidence(auditor, eventful), commands.run("audit", "verify").split()[-1]
    links = [json.loads(line) for line in commands.run("audit", "export", "--format", "chain").splitlines()]

    for previous, link in zip([{"digest": ""}, *links], links, strict=False):
        assert sha256(link["hashed"]) == link["digest"]
        assert json.loads(link["hashed"])[0] == previous["digest"]
    assert "{position}:{digest}".format(**links[-1]) == head
    assert "Wrong order" not in str(links)
    for event in found["events"]:
        assert event["link"] in links
    texts = [event for event in found["events"] if event["text_hashed"]]
    assert len(texts) == 4
    for event in texts:
        assert sha256(event["text_hashed"]) == json.loads(event["link"]["hashed"])[-1]["text_digest"]
    for version in found["versions"]:
        assert sha256(version["hashed"]) == version["payload_hash"]
        assert any(version["payload_hash"] in link["hashed"] for link in links)


def test_the_script_in_the_docs_checks_evidence(eventful, auditor, tmp_path, monkeypatch, capsys):
    [script] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/audits.md").read_text(), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    Path("chain.jsonl").write_text(commands.run("audit", "export", "--format", "chain"))
    Path("evidence.json").write_text(auditor.request("GET", f"reviews/{eventful['id']}/evidence").text)

    exec(script, {})

    assert commands.run("audit", "verify").split()[-1] in capsys.readouterr().out


def test_the_printable_page_says_it_all_in_words(eventful, auditor):
    page = printed(auditor, eventful)

    for said in [
        "Approved by rita and colin",
        "Version 3: as rita edited it",
        "order.status returned",
        "It came <b>broken</b>",
        f"SHA-256 {eventful['attachments'][0]['sha256']}",
        "In version 1 of the policy",
        "It does not count",
        "secondkey audit verify --head",
    ]:
        assert said in words(page)
    assert '{"' not in words(page)


def test_evidence_is_for_administrators_and_auditors(agent, reviewer, administrator):
    review = reviewer.approve(agent.propose(), internal_note="Between us").expect(200)

    for other in (agent, reviewer):
        assert other.request("GET", f"reviews/{review['id']}/evidence").status_code == 403
    for address in ("evidence/", "evidence.json"):
        assert reviewer.browser.get(f"/admin/reviews/review/{review['id']}/{address}").status_code == 403
    assert "Between us" not in str(evidence(administrator, review))


def test_no_secret_of_any_version_is_in_evidence_or_an_export(rules, agent, reviewer, colleague, auditor):
    rules(ask(approvers={"reviewers": 2}), tools=[{"name": "pay", "secret_fields": ["card"]}])
    review = agent.propose("pay", {"card": CARD, "memo": CARD}, reasoning=f"Use {CARD}")
    review = reviewer.approve(review, arguments={"card": OTHER_CARD, "memo": OTHER_CARD}).expect(200)
    review = colleague.approve(review, arguments={"card": "0000", "memo": ""}, internal_note=CARD).expect(200)
    reviewer.reject(review, reason=f"Not {OTHER_CARD}").expect(200)

    seen = [evidence(auditor, review), printed(auditor, review).text, commands.run("export", "decisions")]

    for each in map(str, seen):
        assert "[secret]" in each
        assert CARD not in each
        assert OTHER_CARD not in each


def test_every_kind_of_review_has_evidence_also_after_a_purge(
    eventful, agent, reviewer, auditor, play, submitter, moderator, clock
):
    play(gate("ok"))
    deep = {"a": [[[[[[[{"b": list(range(3000))}]]]]]]]}
    reviewer.reject(agent.propose("deep", deep)).expect(200)
    agent.post("reviews", kind="question", instructions="Which?").expect(201)
    decide(moderator, submit(submitter)).expect(200)
    reviews = auditor.read("reviews")["results"]
    assert {each["kind"] for each in reviews} == {"action", "approval", "question", "submission"}

    for review in reviews:
        assert "<pre" not in printed(auditor, review).text
    clock.advance(days=2)
    commands.run("purge", "--older-than", "1d")

    assert all(evidence(auditor, review)["chain"]["faults"] == [] for review in reviews)
    assert "people's reasons were removed" in words(printed(auditor, eventful))


@pytest.mark.parametrize("change", ["actor_name = 'eve'", """text = '{"reason":"Fine"}'"""])
def test_evidence_says_so_if_an_event_was_altered(eventful, auditor, change):
    with connection.cursor() as cursor:
        cursor.execute(f"UPDATE audit_event SET {change} WHERE type = 'review.voted'")

    assert "The record has been tampered with" in words(printed(auditor, eventful))
