import pytest

from attachments.models import Attachment
from tests.attachments.samples import PDF, PNG, download, upload
from tests.marketplace.building import flow, submit
from tests.support import cast, commands
from tests.support.endpoint import Raw
from tests.workflows.building import call, gate


def test_an_approval_shows_its_starters_upload_even_days_later(play, agent, reviewer, clock):
    file = upload(agent)
    now = play(
        gate("first", timeout_seconds=10**6),
        gate("second", attachments=["{{workflow.input.photo}}", "{{workflow.input.none}}"]),
        input={"photo": file["id"], "none": None},
    )
    clock.advance(days=3)
    assert download(reviewer, file).status_code == 404

    reviewer.approve(now.review("first")).expect(200)

    assert now.review("second")["attachments"] == [file]
    assert download(reviewer, file).content == PNG


@pytest.mark.parametrize("given", ["another's", "text", "nothing"])
def test_a_step_fails_rather_than_ask_without_its_file(play, administrator, given):
    file = upload(cast.agent("other"))
    input = {"another's": {"photo": file["id"]}, "text": {"photo": "a.png"}, "nothing": {}}[given]

    run = play(gate("look", attachments="{{workflow.input.photo}}"), input=input)()

    assert (run["state"], run["steps"]["look"]["review_id"]) == ("failed", None)
    assert download(administrator, file).status_code == 404


@pytest.mark.parametrize("content", [PDF, b"%PDF-1.4 all in ASCII", PDF + bytes(5_000_000)], ids=len)
def test_a_file_from_an_http_step_is_an_attachment_that_only_its_run_can_name(
    play, endpoint, agent, reviewer, administrator, clock, content
):
    endpoint.answers["get"] = Raw(200, content, [("Content-Disposition", 'attachment; filename="../a.pdf"')])
    now = play(call("get"), gate("look", attachments=["{{get.attachment.id}}"]))

    file = now()["steps"]["get"]["output"]["attachment"]
    assert (file["name"], file["media_type"]) == ("a.pdf", "application/pdf")
    assert now.review("look")["attachments"] == [file]
    assert download(reviewer, file).content == download(agent, file).content == content
    assert f"/attachments/{file['id']}/" in administrator.browser.get(now()["url"]).text
    assert play(gate("look", attachments="{{workflow.input.f}}"), input={"f": file})()["state"] == "failed"

    reviewer.reject(now.review("look")).expect(200)
    clock.advance(days=2)
    commands.run("purge", "--older-than", "1d")
    assert not Attachment.objects.exists()


def test_a_placeholder_in_attachments_is_checked_when_the_workflow_is_saved(define):
    refusal = define(gate("look", attachments=["{{nowhere.attachment}}"]), status=400)

    assert "attachments" in refusal["errors"][0]["path"]


def test_a_sub_run_can_show_its_starters_upload_and_a_file_that_the_outer_run_made(
    play, define, endpoint, agent, reviewer
):
    endpoint.answers["get"], photo = Raw(200, PDF, ()), upload(agent)
    define(gate("look", attachments="{{workflow.input.files}}"), name="inner")
    files = ["{{workflow.input.photo}}", "{{get.attachment}}"]

    play(
        call("get"),
        {"id": "sub", "type": "workflow", "workflow": "inner", "input": {"files": files}},
        input={"photo": photo["id"]},
    )

    [review] = reviewer.pending()
    assert [download(reviewer, each).content for each in review["attachments"]] == [PNG, PDF]


def test_the_marketplace_checks_a_steps_attachments_as_it_does_its_other_values(submitter):
    sound = submit(submitter, flow(gate("look", attachments=["{{workflow.input.photo}}"])))
    faulty = submit(submitter, flow(gate("look", attachments=["{{nowhere.photo}}"])))

    assert "attachments" not in str(sound["findings"])
    assert "attachments" in str(faulty["findings"])
