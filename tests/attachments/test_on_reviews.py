"""Files and transcripts on an agent's proposal."""

import pytest

from attachments.models import Attachment, Chunk
from core import exactjson
from reviews.models import Review
from tests.attachments.samples import PAGE, PDF, PNG, download, upload
from tests.policy.building import allow, ask
from tests.support import cast, commands

SAID = [{"role": "user", "text": "Refund <b>me</b>\u202e"}, {"role": "assistant", "text": "I will ask."}]


def test_a_review_lists_its_files_and_opens_them_to_those_who_may_see_it(
    agent, reviewer, owner, administrator, clock, background
):
    requester, stranger, file = cast.person("sam"), cast.person("fred", "finance"), upload(agent)
    assert download(reviewer, file).status_code == 404

    review = agent.propose(attachments=[file["id"], file["id"]], on_behalf_of="sam")
    clock.advance(days=2)
    background()

    assert review["attachments"] == reviewer.get(review)["attachments"] == [file]
    assert {download(each, file).content for each in (reviewer, owner, administrator, requester)} == {PNG}
    assert {download(each, file).status_code for each in (stranger, cast.agent("other"))} == {404}
    assert stranger.browser.get(f"/attachments/{file['id']}/").status_code == 404


def test_a_proposal_can_name_only_its_own_agents_uploads(agent, owner):
    for file in (upload(cast.agent("other")), upload(owner), {"id": "0" * 32}):
        refusal = agent.post("reviews", tool="pay", arguments={}, attachments=[file["id"]]).expect(400)
        assert (refusal["code"], refusal["errors"][0]["path"]) == ("unknown_attachment", "attachments[0]")
    assert not Review.objects.exists()


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"transcript": "hello"}, "transcript"),
        ({"transcript": [{"role": "user"}]}, "transcript[0].text"),
        ({"transcript": [{"role": "user", "content": "hi"}]}, "transcript[0].content"),
        ({"transcript": [None]}, "transcript[0]"),
        ({"transcript": SAID * 501}, "limit of 1,000"),
        ({"attachments": [7]}, "attachments[0]"),
        ({"attachments": ["0" * 32] * 51}, "limit of 50"),
    ],
)
def test_bad_evidence_is_refused_with_its_place(agent, given, cause):
    assert cause in agent.post("reviews", tool="pay", arguments={}, **given).expect(400)["detail"]


def test_the_hash_covers_the_transcript_and_each_digest(agent):
    file = upload(agent)
    review = Review.objects.get(pk=agent.propose(transcript=SAID, attachments=[file["id"]])["id"])
    hashes = {review.payload_hash}

    for transcript, files in [
        (SAID, [file]),
        (SAID[:1], [file]),
        (SAID, [file | {"sha256": "0"}]),
        (SAID, None),
    ]:
        review.transcript, review.attachments = transcript, files
        review.update_payload_hash()
        hashes.add(review.payload_hash)

    assert len(hashes) == 4


def test_a_review_with_neither_hashes_as_it_always_did(agent):
    review = Review.objects.get(pk=agent.propose("pay", {}, transcript=[], attachments=[])["id"])

    shown = [1, "pay", {}, "", "", None, None, None, None, review.destination]
    assert review.payload_hash == exactjson.digest(shown, salt=review.salt)


def test_a_repeated_key_must_come_with_the_same_bytes(agent):
    def propose(content):
        ids = [upload(agent, content)["id"]]
        return agent.post("reviews", tool="pay", arguments={}, attachments=ids, idempotency_key="k")

    assert propose(PNG).expect(201)["id"] == propose(PNG).expect(200)["id"]
    assert propose(PDF).expect(409)["code"] == "idempotency_key_reused"


def test_a_no_sticks_to_the_same_file_and_another_file_goes_to_a_person(agent, reviewer, rules):
    def propose(content):
        return agent.propose("publish", {}, attachments=[upload(agent, content)["id"]])

    rules(ask())
    reviewer.reject(propose(PNG)).expect(200)
    rules(allow())

    assert [propose(content)["state"] for content in (PNG, PDF)] == ["rejected", "pending"]


def test_the_page_shows_pictures_and_the_conversation_and_offers_the_rest(agent, reviewer):
    ids = [upload(agent, content, "<i>.x")["id"] for content in (PNG, PDF, PAGE)]
    review = agent.propose(attachments=ids, transcript=SAID)

    page = reviewer.browser.get(review["url"]).text

    assert f'<img src="/attachments/{ids[0]}/"' in page
    assert f'<iframe src="/attachments/{ids[1]}/' in page
    assert page.count(ids[2]) == page.count(f'href="/attachments/{ids[2]}/?download"') == 1
    assert "The agent's own claim" in page
    assert "Refund &lt;b&gt;me&lt;/b&gt;" in page
    assert not any(each in page for each in ("\u202e", "<i>.x"))
    assert (
        "It has files to look at"
        in reviewer.browser.get(f"/admin/reviews/review/bulk/?id={review['id']}").text
    )


def test_a_secret_is_masked_in_the_transcript_and_in_a_files_name(agent, reviewer, rules):
    rules(tools=[{"name": "pay", "secret_fields": ["card"]}])
    said, file = [{"role": "user", "text": "Use 4111-1111."}], upload(agent, name="4111-1111.png")
    review = agent.propose("pay", {"card": "4111-1111"}, transcript=said, attachments=[file["id"]])

    assert "4111-1111" not in str(reviewer.get(review)) + reviewer.browser.get(review["url"]).text
    assert "4111-1111" not in download(reviewer, file)["Content-Disposition"]
    assert "4111-1111.png" in download(agent, file)["Content-Disposition"]
    assert reviewer.act(review, "reveal")["transcript"] == review["transcript"] == said


def test_retention_removes_a_file_once_nothing_names_it(agent, reviewer, clock, settings):
    settings.SECONDKEY_REVIEW_TIMEOUT *= 10
    own, shared = upload(agent), upload(agent, PDF)
    ended = agent.propose("a", {}, attachments=[own["id"], shared["id"]], transcript=SAID)
    agent.propose("b", {}, attachments=[shared["id"]])
    reviewer.reject(ended).expect(200)
    clock.advance(days=2)

    commands.run("purge", "--older-than", "1d")

    assert (agent.get(ended)["attachments"], agent.get(ended)["transcript"]) == ([], None)
    assert (Attachment.objects.get().remove_at, Chunk.objects.count()) == (None, 1)
    assert download(reviewer, shared).content == PDF
