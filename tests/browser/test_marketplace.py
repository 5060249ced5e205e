import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.browser.steps import follow, press, sign_in
from tests.support.mail import body
from tests.support.site import PASSWORD
from tests.support.waiting import until

pytestmark = pytest.mark.browser

MANIFEST = b"workflow:\r\n  steps: [{id: pay, type: tool, tool_name: refund, input: {amount: 5}}]\r\n"


def test_from_sign_up_to_quarantine_with_every_email(new_site, page, mail_server, endpoint):
    moderator = {"username": "mona", "email": "mona@example.com", "roles": ["marketplace-admins"]}
    site = new_site(EMAIL_URL=mail_server.url, SECONDKEY_SIGN_UP="true")
    site.populate(users=[moderator], tools=[{"name": "refund", "runs": endpoint.runs("refund")}]).start()

    def link_in_mail(username, subject, *words):
        mail = until(lambda: [each for each in mail_server.to(username) if each["Subject"] == subject])[0]
        assert all(word in body(mail, kind) for word in words for kind in ("plain", "html"))
        return re.search(r"http://\S+", body(mail))[0]

    def become(username, url):
        page.context.clear_cookies()
        sign_in(page, url, username)

    def check_access():
        results = Axe().run(page, context=".sk-page")
        assert results.violations_count == 0, results.generate_report()

    page.goto(f"{site.url}/marketplace/")
    follow(page, "Sign up")
    page.get_by_label("Username").fill("sue")
    page.get_by_label("Email").fill("sue@example.com")
    press(page, "Sign up")
    page.goto(link_in_mail("sue", "Finish signing up"))
    for field in page.locator("[type=password]").all():
        field.fill(PASSWORD)
    press(page, "Set the password")

    follow(page, "Submit your first agent")
    for label, text in [("Name", "Refund Helper"), ("Slug", "helper"), ("Description", "It **refunds**.")]:
        page.get_by_label(label, exact=True).fill(text)
    upload = page.get_by_label("Or upload it")
    upload.set_input_files({"name": "big.yaml", "mimeType": "text/yaml", "buffer": b"#" * 5_000_000})
    assert "larger than the limit" in upload.evaluate("input => input.validationMessage")
    upload.set_input_files({"name": "agent.yaml", "mimeType": "text/yaml", "buffer": MANIFEST})
    check_access()
    press(page, "Submit for review")
    link_in_mail("sue", "Received: Refund Helper, version 1", "does not declare", "within 30 days")

    become("mona", link_in_mail("mona", "New submission: Refund Helper, version 1", "1 high"))
    expect(page.locator(".sk-node")).to_contain_text("calls the tool refund")
    check_access()
    page.locator("#reason").fill("Declare the tool.")
    page.locator("#internal_note").fill("A newcomer.")
    press(page, "Request changes")

    become(
        "sue",
        link_in_mail("sue", "Changes requested: Refund Helper, version 1", "Declare the tool.", "resubmit"),
    )
    check_access()
    follow(page, "Edit and resubmit")
    manifest = page.get_by_label("Manifest")
    manifest.fill(f"tools: [refund]\n{manifest.input_value()}")
    press(page, "Submit for review")

    become("mona", link_in_mail("mona", "New submission: Refund Helper, version 2"))
    press(page, "Approve")
    link_in_mail("sue", "Approved: Refund Helper, version 2", "in the catalogue")

    become("ada", f"{site.url}/admin/")
    follow(page, re.compile("Catalogue$"))
    page.get_by_role("searchbox").fill("refunds")
    press(page, "Search")
    check_access()
    follow(page, "Refund Helper")
    check_access()
    follow(page, "Install")
    expect(page.get_by_text("Use the tool refund")).to_be_visible()
    press(page, "Install")
    follow(page, "Open the workflow")
    press(page, "Start")
    site["rita"].approve(site["rita"].pending()[0]).expect(200)
    expect(page.locator("header").get_by_text("Completed")).to_be_visible()
    waiting = site["support-bot"].start("helper")

    become("mona", f"{site.url}/marketplace/mine/")
    page.goto(f"{site.url}/marketplace/listings/helper/")
    follow(page, "Moderate")
    page.locator("#reason").fill("It refunds strangers.")
    press(page, "Quarantine")

    link_in_mail("sue", "Quarantined: helper", "It refunds strangers.", "Submit a version")
    become("ada", link_in_mail("ada", "Stopped: helper was quarantined", "It refunds strangers."))
    expect(page.get_by_text("It cannot run while its listing is in quarantine")).to_be_visible()
    assert page.goto(f"{site.url}/marketplace/listings/helper/").status == 404
    assert (site["support-bot"].run(waiting)["state"], endpoint.bodies("refund")) == (
        "cancelled",
        [{"amount": 5}],
    )
    assert "newcomer" not in "".join(body(mail) + body(mail, "html") for mail in mail_server.messages)
