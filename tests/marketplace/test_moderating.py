import pytest

from marketplace.models import Listing
from tests.marketplace.building import decide, flow, listed, on_listing, reread, review_of, submit, tool
from tests.support import cast
from tests.workflows.building import gate, sub

QUEUE = "/admin/marketplace/submission/"


def page_of(person, submission):
    return person.browser.get(f"/admin/reviews/review/{submission['review_id']}/")


def admin_page():
    return f"/admin/marketplace/listing/{Listing.objects.get().pk}/"


def test_only_a_marketplace_admin_decides(submitter, moderator, reviewer, administrator, agent):
    review = review_of(moderator, submit(submitter))

    statuses = [each.approve(review).status_code for each in (submitter, reviewer, administrator, agent)]

    assert (statuses, listed().status_code) == ([403, 404, 403, 403], 404)


@pytest.mark.parametrize("how", ["submitted it", "maintained it", "joined later", "left since"])
def test_nobody_decides_on_a_listing_that_they_maintain(submitter, moderator, administrator, how):
    submission = submit(submitter)
    on_listing(administrator, "maintainers", username="mona").expect(200)
    if how != "joined later":
        submission = submit(moderator if how == "submitted it" else submitter)
    if how == "left since":
        on_listing(moderator, "maintainers/remove", username="mona").expect(200)
    review, other = review_of(moderator, submission), cast.person("max", "marketplace-admins")
    ballot = {"decision": "approve", "payload_hash": review["payload_hash"]}

    assert moderator.approve(review).expect(403)["code"] == "maintainer"
    assert (
        moderator.request(
            "PATCH", f"/api/features/executions/review/{review['id']}", {"status": "APPROVED"}
        ).status_code
        == 403
    )
    assert moderator.browser.post(f"/admin/reviews/review/{review['id']}/", ballot).status_code == 403
    moderator.browser.post(
        "/admin/reviews/review/bulk/",
        {"decision": "approve", "item": f"{review['id']}:{review['payload_hash']}"},
    )
    assert other.act(review, "pass", to="mona").status_code == 400
    assert review["id"] not in moderator.browser.get("/admin/").text
    assert listed().status_code == 404
    assert other.approve(review).expect(200)["state"] == "approved"


def test_nor_do_they_moderate_it_afterwards_or_read_its_notes_and_reports(
    publish, submitter, moderator, administrator, reviewer
):
    publish()
    decide(moderator, submit(submitter), "reject", internal_note="Watch them.").expect(200)
    assert on_listing(reviewer, "report", reason="It lies.").status_code == 204
    assert on_listing(submitter, "maintainers", username="mona").expect(403)["code"] == "moderator"
    on_listing(administrator, "maintainers", username="mona").expect(200)

    for action, extra in [("quarantine", {}), ("lift", {}), ("revoke", {"version": 1})]:
        statuses = [
            on_listing(each, action, reason="x", **extra).status_code
            for each in (moderator, submitter, administrator, reviewer)
        ]
        assert statuses == [403] * 4
    assert moderator.browser.post(admin_page(), {"feature": "yes"}).status_code == 403
    page = moderator.browser.get(admin_page()).text
    assert ("Watch them." in page, "It lies." in page) == (False, False)


def test_the_page_leads_with_new_powers_and_shows_the_sub_agents(publish, submitter, moderator):
    publish(flow(gate("yes"), tool("pay"), tools=["refund"]), description="Old words.")
    decide(moderator, submit(submitter, {"tools": ["refund", "wipe"]}), "reject").expect(200)
    sub_agents = {"cleaner": {"steps": [tool("sweep", "wipe")]}}
    manifest = flow(gate("yes"), sub("go", "cleaner"), tools=["wipe"], sub_agents=sub_agents)

    page = page_of(moderator, submit(submitter, manifest, description="New words.")).text

    in_order = [
        "New powers since version 1",
        "Use the tool wipe",
        "It gives up",
        "Use the tool refund",
        "Findings",
        "Old words.",
        "As the public will see it",
        "<svg",
        "<code>cleaner",
        "Download",
    ]
    places = [page.index(text, page.index("New powers")) for text in in_order]
    assert places == sorted(places)


def test_the_queue_is_searched_and_filtered_by_moderators_only(publish, submitter, moderator, reviewer):
    publish(slug="old")
    submit(submitter, slug="clean")
    submit(submitter, slug="dirty", summary="\u200b")

    def shown(query):
        page = moderator.browser.get(QUEUE + query).text
        return sorted(
            (name for name in ("Old", "Clean", "Dirty") if f"{name}, version" in page), key=page.index
        )

    assert [shown(query) for query in ("", "?q=dirt", "?state__exact=approved", "?severity__exact=high")] == [
        ["Clean", "Dirty", "Old"],
        ["Dirty"],
        ["Old"],
        ["Dirty"],
    ]
    for path in (QUEUE, "/admin/marketplace/listing/", "/admin/marketplace/listing/1/"):
        assert (reviewer.browser.get(path).status_code, submitter.browser.get(path).status_code) == (403, 302)
    assert moderator.browser.get("/admin/marketplace/installation/").status_code == 403


def test_revoking_falls_back_to_the_newest_approved_version(
    publish, submitter, moderator, background, mailoutbox
):
    first, second, third = (publish(description=f"Number {number}.") for number in (1, 2, 3))

    assert on_listing(moderator, "revoke", version=2, reason="Leaks.").expect(200)["version"] == 3
    assert on_listing(moderator, "revoke", version=3, reason="Leaks too.").expect(200)["version"] == 1
    background()

    assert (listed()["description"], len(listed()["versions"])) == ("Number 1.", 1)
    assert [reread(submitter, each)["state"] for each in (first, second, third)] == [
        "approved",
        "revoked",
        "revoked",
    ]
    revoked = next(mail.body for mail in mailoutbox if mail.subject == "Revoked: Helper, version 3")
    assert "> Leaks too." in revoked
    assert "The catalogue shows version 1." in revoked
    on_listing(moderator, "revoke", version=1, reason="All of them.").expect(200)
    assert listed().status_code == 404


def test_only_an_approved_version_is_revoked_and_only_with_a_reason(publish, submitter, moderator):
    publish()
    submit(submitter)

    replies = [
        on_listing(moderator, "revoke", version=v, reason=r) for v, r in [(2, "x"), (3, "x"), (1, " ")]
    ]

    assert [reply.status_code for reply in replies] == [409, 404, 400]


def test_an_approval_does_not_lift_a_quarantine(publish, moderator):
    publish()
    assert on_listing(moderator, "quarantine", reason="Stolen key.").expect(200)["quarantined"]

    publish(changes="A new key.")
    assert listed().status_code == 404

    on_listing(moderator, "lift").expect(200)
    assert listed()["version"] == 2


def test_a_report_reaches_the_moderators_once_and_can_be_closed(
    publish, submitter, moderator, reviewer, background, mailoutbox
):
    publish()
    statuses = [
        on_listing(reviewer, "report", reason=reason).status_code
        for reason in ["<b>1", "<b>1", "2", "3", "4"]
    ]
    background()

    assert statuses == [204, 204, 204, 204, 429]
    assert [mail.to for mail in mailoutbox if mail.subject == "Reported: helper"] == [
        ["mona@example.com"]
    ] * 3
    page = moderator.browser.get(admin_page()).text
    assert "&lt;b&gt;1" in page
    report_id = page.split('name="close" value="')[1].partition('"')[0]
    assert "Closed by mona" in moderator.browser.post(admin_page(), {"close": report_id}, follow=True).text
    assert "helper" in moderator.browser.get("/admin/marketplace/listing/?standing=reported").text


def test_leaving_a_listing_does_not_make_one_its_moderator(moderator, submitter):
    other = cast.person("max", "marketplace-admins")
    decide(other, submit(moderator)).expect(200)
    on_listing(other, "quarantine", reason="x").expect(200)
    on_listing(moderator, "maintainers", username="sue").expect(200)
    on_listing(moderator, "maintainers/remove", username="mona").expect(200)

    assert (
        on_listing(moderator, "lift").status_code == decide(moderator, submit(submitter)).status_code == 403
    )


def test_a_submission_is_passed_only_to_another_moderator(submitter, moderator, reviewer):
    review, _ = review_of(moderator, submit(submitter)), cast.person("max", "marketplace-admins")

    assert [moderator.act(review, "pass", to=name).status_code for name in ("rita", "max")] == [400, 200]


def test_another_database_is_a_new_power_and_a_tangle_is_not_drawn(publish, submitter, moderator):
    def reading(database, *more):
        return flow(
            tool("read", "sql", input={"query": "SELECT 1", "database": database}), *more, tools=["sql"]
        )

    publish(reading("faq"))
    tangle = [gate(f"s{number}", depends_on=[f"s{each}" for each in range(number)]) for number in range(45)]

    page = page_of(moderator, submit(submitter, reading("payroll", *tangle))).text

    assert page.index("New powers") < page.index("Read the database payroll") < page.index("It gives up")
    assert "too tangled to draw" in page
