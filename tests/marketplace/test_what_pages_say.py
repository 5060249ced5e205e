import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from accounts.models import User
from marketplace.models import Installation, Listing
from tests.marketplace.building import decide, flow, on_listing, reread, review_of, submit, tool
from tests.support import cast
from tests.support.pages import field_errors, hidden_fields, words

MINE, FORM = "/marketplace/mine/helper/", "/marketplace/submit/"
PAYS = flow(tool("pay"), tools=["refund"])


def vetting(person, submission):
    return words(person.browser.get(f"/admin/reviews/review/{submission['review_id']}/"))


def moderating():
    return f"/admin/marketplace/listing/{Listing.objects.get().pk}/"


def as_file(**content):
    return SimpleUploadedFile("agent.json", json.dumps({"manifest": {"tools": ["a"]}} | content).encode())


def mail_to(mailoutbox, name, subject):
    return [m.body for m in mailoutbox if m.to == [f"{name}@example.com"] and subject in m.subject]


@pytest.mark.parametrize("typed", ["åsa", "ÅSA", "A\u030asa", "STRASSE", "istanbul", "οδός"])
def test_the_catalogue_and_the_queue_are_searched_in_any_letter_case(publish, moderator, typed):
    publish(name="Åsa's helper", summary="Straße İstanbul", description="filler " * 2000 + "ΟΔΌΣ")
    publish(slug="other")

    found = Client().get("/marketplace/", {"q": typed}).context["listings"]
    queue = moderator.browser.get("/admin/marketplace/submission/", {"q": typed}).context["cl"]

    assert ([each.slug for each in found], queue.result_count) == (["helper"], 1)


def test_a_resubmission_is_compared_with_the_version_that_was_sent_back(submitter, moderator):
    first = submit(submitter, {"tools": ["refund", "wipe"]}, summary="Wipes.")
    decide(moderator, first, "request_changes", reason="Drop wipe.").expect(200)
    submit(submitter, summary="A typo")

    page = vetting(moderator, submit(submitter, summary="Refunds."))

    shown = page.partition("What changed since version 1")[2].partition("It asks to")[0]
    for part in ("Drop wipe.", "Use the tool wipe", "Wipes.", "Refunds."):
        assert part in shown


def test_a_request_for_changes_is_never_called_a_rejection(submitter, moderator):
    decide(moderator, sent := submit(submitter), "request_changes", reason="Say more.").expect(200)

    page = vetting(moderator, sent)

    assert "Changes requested" in page
    assert "rejected" not in page.lower()
    assert "sent back for changes" in decide(moderator, sent)["detail"]


def test_a_file_replaces_what_the_form_started_with_but_not_what_was_typed(publish, submitter):
    first = publish(summary="Old.", description="Old\ntext.")
    form = {"name": "Helper", "summary": "Typed.", "description": "Old\r\ntext.", "based_on": 1}
    file = as_file(slug="helper", name="New", summary="Filed.", description="New text.")

    address = f"/marketplace/submissions/{first['id']}/edit/"
    page = submitter.browser.post(address, form | {"file": file}, follow=True)

    made = submitter.read("marketplace/submissions")["results"][0]
    assert (made["name"], made["summary"], made["description"]) == ("New", "Typed.", "New text.")
    assert "in place of the file's summary" in words(page)
    assert "another listing" in submitter.browser.post(address, {"file": as_file(slug="other")}).text


def test_a_corrected_file_replaces_what_the_first_one_filled_in(submitter):
    refused = submitter.browser.post(FORM, {"file": as_file(slug="not a slug", name="One")})
    shown = hidden_fields(refused) | {"slug": "not a slug", "name": "One"}

    submitter.browser.post(FORM, shown | {"file": as_file(slug="fine", name="Two")})

    assert submitter.read("marketplace/submissions")["results"][0]["name"] == "Two"


def test_an_installed_workflow_shows_the_marketplaces_version(publish, install, administrator, start):
    publish(PAYS)
    publish(PAYS)
    install(PAYS)

    run, workflow = start()(), Installation.objects.get().workflow
    for page in (
        workflow.get_absolute_url(),
        "/admin/workflows/workflow/",
        f"/admin/workflows/run/{run['id']}/",
    ):
        assert "3 of helper" in words(administrator.browser.get(page))


def test_lifting_a_quarantine_does_not_promise_that_a_revoked_version_runs(
    install, moderator, background, mailoutbox
):
    install(PAYS)
    on_listing(moderator, "quarantine", reason="Leaks.").expect(200)
    on_listing(moderator, "revoke", version=1, reason="Leaks.").expect(200)

    page = moderator.browser.post(moderating(), {"lift": ""}, follow=True)
    background()

    assert "no approved version" in page.text
    assert "cannot run" in mail_to(mailoutbox, "sue", "lifted")[0]
    assert "helper stays stopped" in mail_to(mailoutbox, "ada", "lifted")[0]


def test_todays_maintainers_speak_for_a_version_whoever_submitted_it(
    submitter, moderator, background, mailoutbox
):
    heir, sent = cast.person("hugo"), submit(submitter)
    review = review_of(moderator, sent)
    submitter.act(review, "messages", text="Mine.").expect(200, 201)
    on_listing(submitter, "maintainers", username="hugo").expect(200)
    on_listing(submitter, "maintainers/remove", username="sue").expect(200)

    assert submitter.act(review, "cancel").status_code == 403
    assert submitter.act(review, "messages", text="Still me.").status_code == 403
    moderator.act(review, "messages", text="Why refunds?").expect(200, 201)
    assert heir.browser.post(MINE, {"version": 1, "message": "For returns."}).status_code == 302
    background()

    assert "Why refunds?" in "".join(mail_to(mailoutbox, "hugo", ""))
    assert "Why refunds?" not in "".join(mail_to(mailoutbox, "sue", ""))
    assert mail_to(mailoutbox, "hugo", "You now maintain helper")
    heir.act(review, "cancel").expect(200)
    assert reread(heir, sent)["state"] == "withdrawn"


def test_an_administrator_who_maintains_a_listing_cannot_see_who_reported_it(publish, administrator):
    publish()
    on_listing(administrator, "maintainers", username="ada").expect(200)
    assert on_listing(cast.person("whistler"), "report", reason="It leaks.").status_code == 204

    def reports_seen_by(person):
        export = person.browser.get("/admin/audit/event/export.jsonl").getvalue().decode()
        listed = person.browser.get("/admin/audit/event/").text
        return ["listing.reported" in export, "listing.reported" in listed]

    assert reports_seen_by(administrator) == [False, False]
    assert "whistler" not in administrator.browser.get(moderating()).text
    assert reports_seen_by(cast.person("abe", admin=True)) == [True, True]


@pytest.mark.parametrize(
    ("manifest", "why"),
    [
        (flow(tool("pay", "absent"), tools=["absent"]), 'no tool "absent"'),
        (flow({"id": "a", "type": "nonsense"}), "definition is invalid"),
    ],
)
def test_install_and_upgrade_are_not_offered_where_they_would_be_refused(
    install, publish, administrator, manifest, why
):
    install(PAYS)
    publish(manifest)
    installed = Installation.objects.get().get_absolute_url()

    for address in (
        "/marketplace/listings/helper/",
        "/admin/marketplace/installation/new/helper/",
        installed,
    ):
        page = administrator.browser.get(address)
        assert why in words(page)
        assert not any(button in page.text for button in (">Install<", "Install again", "Upgrade to"))
    assert "Version 2" not in administrator.browser.get("/admin/marketplace/installation/").text


def test_an_upgrade_to_an_agent_that_runs_elsewhere_is_not_offered(install, publish, administrator):
    install(PAYS)
    publish()

    page = administrator.browser.get(Installation.objects.get().get_absolute_url())

    assert ("Install it under a new name" in page.text, "Upgrade to" in page.text) == (True, False)


@pytest.mark.parametrize("has_tools", [True, False])
def test_the_forms_sample_can_be_installed(submitter, moderator, administrator, apply, endpoint, has_tools):
    apply({"tools": [{"name": "ship", "runs": endpoint.runs("ship")}] if has_tools else []})
    sample = submitter.browser.get(FORM).context["offer"].sample

    submitter.browser.post(FORM, {"name": "Helper", "slug": "helper", "manifest": sample})

    [sent] = submitter.read("marketplace/submissions")["results"]
    assert sent["findings"] == []
    decide(moderator, sent).expect(200)
    on_listing(administrator, "install").expect(201)


def test_a_submitter_is_told_which_tools_exist_and_an_outsider_no_more(submitter, apply, endpoint):
    apply(
        {
            "roles": ["payroll"],
            "tools": [{"name": "ship", "description": "By sea.", "runs": endpoint.runs("s")}],
        }
    )
    submit(submitter, PAYS)

    def told():
        return [each in words(submitter.browser.get(FORM)) for each in ("ship", "By sea.", "payroll")]

    assert 'no tool "refund"' in words(submitter.browser.get(MINE))
    assert told() == [True, True, True]
    User.objects.filter(username="sue").update(is_outsider=True)
    assert told() == [True, False, False]


def test_an_error_is_shown_at_its_field(install, submitter, moderator, administrator):
    install(PAYS)
    attempts = [
        (submitter, MINE, {"add": "nobody"}),
        (moderator, moderating(), {"revoke": 1, "why": " "}),
        (moderator, moderating(), {"quarantine": "", "reason": " "}),
        (moderator, "/marketplace/listings/helper/", {"reason": " "}),
        (administrator, "/admin/marketplace/installation/new/helper/", {"version": 1, "name": "helper"}),
    ]

    assert [len(field_errors(who.browser.post(page, typed))) for who, page, typed in attempts] == [1] * 5


def test_a_message_that_comes_after_the_decision_is_shown_again(publish, submitter):
    publish()

    page = submitter.browser.post(MINE, {"version": 1, "message": "One more thing."})

    assert "What you wrote was not saved: One more thing." in words(page)


def test_a_stopped_workflow_does_not_offer_to_start(install, moderator, administrator):
    install(PAYS)
    on_listing(moderator, "quarantine", reason="Leaks.").expect(200)

    page = words(administrator.browser.get(Installation.objects.get().workflow.get_absolute_url()))

    assert ("is in quarantine" in page, "Start a run" in page) == (True, False)
