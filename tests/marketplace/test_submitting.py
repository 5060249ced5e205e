import codecs
import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from tests.marketplace.building import decide, draft, listed, on_listing, reread, review_of, submit
from tests.support import cast

FORM = "/marketplace/submit/"
TYPED = {"name": "My Helper", "slug": "helper", "description": "Typed with care.", "based_on": 0}


def upload(person, content, **typed):
    return person.browser.post(FORM, TYPED | typed | {"file": SimpleUploadedFile("agent.yaml", content)})


def test_any_change_is_a_new_version_and_the_live_one_stays_up(submitter, moderator):
    first = submit(submitter, description="One.")
    assert (first["version"], first["state"], listed().status_code) == (1, "pending", 404)
    decide(moderator, first).expect(200)

    second = submit(submitter, description="Two.")
    assert (listed()["version"], listed()["description"]) == (1, "One.")

    decide(moderator, second).expect(200)
    assert (listed()["version"], listed()["description"]) == (2, "Two.")
    assert [each["version"] for each in listed()["versions"]] == [2, 1]


def test_a_decision_on_a_replaced_version_lands_nowhere(submitter, moderator):
    first = submit(submitter, description="Harmless.")
    seen = review_of(moderator, first)
    second = submit(submitter, description="Swapped in.")

    assert moderator.approve(seen).expect(409)["state"] == "cancelled"
    assert moderator.approve(seen | {"id": second["review_id"]}).expect(409)["code"] == "stale_payload"
    assert (reread(submitter, first)["state"], listed().status_code) == ("cancelled", 404)


def test_a_moderator_cannot_edit_what_they_approve(submitter, moderator):
    review = review_of(moderator, submit(submitter))

    reply = moderator.approve(review, arguments=review["arguments"] | {"name": "Other"})

    assert reply.expect(400)["code"] == "not_editable"


@pytest.mark.parametrize(
    ("decision", "state"), [("reject", "rejected"), ("request_changes", "changes_requested")]
)
def test_the_submitter_reads_the_reason_and_never_the_note(
    submitter, moderator, background, mailoutbox, decision, state
):
    submission = submit(submitter)
    decide(moderator, submission, decision, reason="Say more.", internal_note="Smells off.").expect(200)
    background()

    seen = [
        json.dumps([reread(submitter, submission), review_of(submitter, submission)]),
        json.dumps(submitter.read(f"reviews/{submission['review_id']}/events")),
        submitter.browser.get(f"/admin/reviews/review/{submission['review_id']}/", follow=True).text,
        mailoutbox[-1].body,
        mailoutbox[-1].alternatives[0][0],
    ]
    assert reread(submitter, submission)["state"] == state
    assert [("Say more." in text, "Smells off." in text) for text in seen] == [(True, False)] * 5
    assert (
        "Smells off."
        in moderator.browser.get(f"/admin/reviews/review/{submit(submitter)['review_id']}/").text
    )


def test_asking_for_changes_needs_a_comment(submitter, moderator):
    assert decide(moderator, submit(submitter), "request_changes").expect(400)["code"] == "reason_required"


def test_withdrawing_ends_the_review_and_keeps_the_history(submitter, moderator):
    first = submit(submitter)
    for _ in range(2):
        assert (
            submitter.post(f"marketplace/submissions/{first['id']}/withdraw").expect(200)["state"]
            == "withdrawn"
        )
    assert decide(moderator, first).status_code == 409

    second = submit(submitter)
    decide(moderator, second).expect(200)

    assert (
        submitter.post(f"marketplace/submissions/{second['id']}/withdraw").expect(409)["code"]
        == "not_pending"
    )
    assert submitter.act({"id": second["review_id"]}, "cancel").status_code == 409
    assert [each["state"] for each in submitter.read("marketplace/submissions")["results"]] == [
        "approved",
        "withdrawn",
    ]


def test_cancelling_the_review_settles_the_version_too(submitter, moderator):
    own, other = submit(submitter), submit(submitter, slug="second")

    submitter.act({"id": own["review_id"]}, "cancel").expect(200)
    moderator.act({"id": other["review_id"]}, "cancel", reason="A duplicate.").expect(200)

    assert [reread(submitter, each)["state"] for each in (own, other)] == ["withdrawn", "cancelled"]


def test_a_slug_belongs_to_its_maintainers(submitter, administrator, agent):
    submission, other = submit(submitter), cast.person("otto")
    for stranger in (other, administrator):
        assert (
            stranger.post("marketplace/submissions", draft(slug="HELPER")).expect(403)["code"] == "slug_taken"
        )
        assert stranger.request("GET", f"marketplace/submissions/{submission['id']}").status_code == 404
        assert stranger.post(f"marketplace/submissions/{submission['id']}/withdraw").status_code == 404
    assert on_listing(other, "maintainers", username="otto").status_code == 404
    assert agent.post("marketplace/submissions", draft(slug="own")).status_code == 403

    assert on_listing(submitter, "maintainers", username="otto").expect(200)["maintainers"] == ["otto", "sue"]
    assert submit(other)["version"] == 2
    assert on_listing(other, "maintainers/remove", username="sue").expect(403)["code"] == "creator"
    on_listing(submitter, "maintainers/remove", username="otto").expect(200)
    assert other.post("marketplace/submissions", draft()).status_code == 403
    assert on_listing(submitter, "maintainers/remove", username="sue").status_code == 400


def test_an_undecided_version_gets_reminders_and_then_expires(
    submitter, moderator, clock, background, mailoutbox
):
    submission = submit(submitter)
    for _ in range(4):
        background()
        clock.advance(days=7, hours=13)

    assert reread(submitter, submission)["state"] == "expired"
    assert decide(moderator, submission).status_code == 409
    background()
    assert sorted((mail.to[0][:4], mail.subject.partition(":")[0]) for mail in mailoutbox) == [
        ("mona", "New submission"),
        *[("mona", "Still waiting")] * 3,
        ("sue@", "Expired"),
        ("sue@", "Received"),
    ]


@pytest.mark.parametrize(
    ("change", "path"),
    [
        ({"slug": "a/b"}, "slug"),
        ({"name": "  "}, "name"),
        ({"categories": ["x"] * 11}, "categories"),
        ({"manifest": {"tool": []}}, "manifest.tool"),
        ({"manifest": {"hosts": ["https://example.com/x"]}}, "manifest.hosts[0]"),
        ({"manifest": {"hosts": ["*"]}}, "manifest.hosts[0]"),
        ({"manifest": {"hosts": ["*.com"]}}, "manifest.hosts[0]"),
        ({"manifest": {"workflow": []}}, "manifest.workflow"),
        ({"manifest": {"workflow": {"steps": [{}] * 501}}}, "manifest.workflow"),
        ({"manifest": {"sub_agents": {"a": {}}}}, "manifest.sub_agents"),
    ],
)
def test_a_malformed_submission_is_refused_with_its_place(submitter, change, path):
    problem = submitter.post("marketplace/submissions", draft() | change).expect(400)

    assert [fault["path"] for fault in problem["errors"]] == [path]
    assert submitter.read("marketplace/submissions")["results"] == []


def test_one_person_cannot_fill_the_queue(submitter, settings):
    settings.SECONDKEY_MAX_PENDING_SUBMISSIONS = 1
    submit(submitter)

    assert (
        "SECONDKEY_MAX_PENDING_SUBMISSIONS"
        in submitter.post("marketplace/submissions", draft(slug="more")).expect(429)["detail"]
    )
    assert submit(submitter)["version"] == 2


@pytest.mark.parametrize(
    "content",
    [
        b'{"tools": ["no", "007"], "hosts": ["API.example.com"]}',
        codecs.BOM_UTF8 + b"tools:\r\n  - no\r\n  - 007\r\nhosts: [api.example.com]\r\n",
        "tools: [no, 007]\nhosts: [api.example.com]\n".encode("utf-16"),
    ],
)
def test_an_upload_reads_the_same_however_it_was_saved(submitter, content):
    assert upload(submitter, content).status_code == 302

    saved = submitter.read("marketplace/submissions")["results"][0]
    assert saved["manifest"] == {"tools": ["no", "007"], "hosts": ["api.example.com"]}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"tools: [refund", "Not valid YAML"),
        (b"\x89PNG\r\n\x1a\n\xff", "Save it as UTF-8"),
        (b"", "empty"),
        (b"just words", "Expected a manifest"),
        (b"steps: []", "bare workflow"),
        (b"tols: [refund]", "Did you mean &quot;tools&quot;?"),
        (b'a: "\\U99999999"', "Not valid YAML"),
        (b"tools: [&x " + b"a" * 100 + b", *x" * 50 + b"]", "expands to more than 4,000 bytes"),
        (b"#" * 5000, "SECONDKEY_MAX_BODY_BYTES"),
    ],
    ids=lambda each: str(each[:12]),
)
def test_a_bad_upload_gets_a_clear_error_and_the_form_keeps_what_was_typed(
    submitter, settings, content, said
):
    settings.SECONDKEY_MAX_BODY_BYTES = 4000

    page = upload(submitter, content)

    errors = "".join(part.partition("</p>")[0] for part in page.text.split('class="sk-error"')[1:])
    assert (page.status_code, said in errors) == (400, True)
    assert "My Helper" in page.text
    assert "Typed with care." in page.text
    assert submitter.read("marketplace/submissions")["results"] == []


def test_an_uploaded_manifest_survives_an_error_elsewhere(submitter):
    assert "rare_tool" in upload(submitter, b"tools: [rare_tool]", slug="not a slug").text


def test_a_download_can_be_uploaded_again(submitter):
    first = submit(submitter, summary="Short.", categories=["A", "B"], description="One\n\ntwo")
    content = submitter.browser.get(f"/marketplace/submissions/{first['id']}/download/").content

    upload(submitter, content, name="", description="", based_on=1)

    second = submitter.read("marketplace/submissions")["results"][0]
    assert {key for key in first if first[key] != second[key]} == {
        "id",
        "version",
        "review_id",
        "url",
        "created_at",
    }


def test_a_double_click_submits_once_and_a_stale_form_says_so(submitter):
    assert [upload(submitter, b"tools: [a]").status_code for _ in range(2)] == [302, 302]

    assert "Version 1 exists already" in upload(submitter, b"tools: [b]").text
    assert len(submitter.read("marketplace/submissions")["results"]) == 1


def test_the_submitter_answers_a_moderators_question_on_their_own_page(submitter, moderator):
    submission = submit(submitter)
    moderator.act({"id": submission["review_id"]}, "messages", text="Why refunds?").expect(200)

    page = submitter.browser.post(
        "/marketplace/mine/helper/", {"version": 1, "message": "For returns."}, follow=True
    )

    assert "Why refunds?" in page.text
    assert review_of(moderator, submission)["messages"][-1]["text"] == "For returns."
