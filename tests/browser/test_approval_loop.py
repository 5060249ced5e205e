import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.browser.steps import follow, press, sign_in
from tests.support.mail import body
from tests.support.site import PASSWORD
from tests.support.waiting import until

pytestmark = pytest.mark.browser


def test_the_demo_from_the_mail_to_the_changed_refund(new_site, mail_server, page):
    site = new_site(EMAIL_URL=mail_server.url)
    site.migrate().serve(command="demo")
    mail = until(lambda: [mail for mail in mail_server.to("demo") if "A-1042" in mail["Subject"]])[0]

    sign_in(
        page, re.search(r"http://\S+", body(mail))[0], "demo", re.search(r"Password: (\S+)", site.log())[1]
    )
    expect(page.get_by_text("cracked shade")).to_be_visible()
    follow(page, "Inbox")
    follow(page, re.compile("Refund.*A-1042"))
    follow(page, "Edit")
    page.get_by_label("amount").fill("60.00")
    expect(page.locator("[data-was='Was 120.00']")).to_be_visible()
    assert "Refunded" not in site.log()
    press(page, "Approve with changes")

    last = page.get_by_role("status").filter(has_text="Last:")
    expect(last).to_contain_text("Succeeded")
    last.get_by_role("link").click()
    expect(page.get_by_text("It ran once, and succeeded")).to_be_visible()
    assert re.findall(r"Refunded (\S+) EUR .* A-1042", site.log()) == ["60.00"]


def test_a_newcomer_gets_from_an_empty_server_to_a_first_approval(new_site, page):
    site = new_site().start()
    page.goto(re.search(r"http://\S+/first-run/\S+", site.log())[0])
    page.get_by_label("Username").fill("ada")
    page.get_by_label("Password", exact=True).fill(PASSWORD)
    page.get_by_label("Password confirmation").fill(PASSWORD)
    press(page, "Create the account")
    follow(page, "Add an agent")
    page.get_by_label("Name").fill("my-agent")
    page.locator("[name=_save]").click()
    command = page.locator("pre", has_text="curl").inner_text()
    follow(page, "Go to the inbox")

    subprocess.run(command, shell=True, check=True, capture_output=True)

    follow(page, re.compile("refund"))
    press(page, "Approve")
    expect(page.get_by_text("Approved by ada")).to_be_visible()


@pytest.mark.parametrize("mode", ["fields", "json"])
def test_a_19_digit_id_and_awkward_text_survive_an_edit(shared_site, page, mode):
    agent = shared_site["support-bot"]
    arguments = r'{"id":9007199254740993123,"rate":0.10000000000000000001,"note":"\n a\r\nb\n","amount":%s}'
    review = agent.post("reviews", b'{"tool":"refund","arguments":%s}' % (arguments % 500).encode()).expect(
        201
    )

    sign_in(page, f"{review['url']}?edit={mode}", "rita")
    box = page.get_by_label("amount" if mode == "fields" else "Arguments, as JSON")
    box.fill(box.input_value().replace("500", "50"))
    press(page, "Approve with changes")

    assert f'"arguments":{arguments % 50}' in agent.claim(review).text


def test_the_api_reference_works_offline(shared_site, page):
    page.goto(f"{shared_site.url}/api/docs")

    expect(page.get_by_text("Claim an approval, to run it once")).to_be_visible()


def test_enter_in_an_input_never_approves(shared_site, page):
    agent = shared_site["support-bot"]
    review = agent.propose()
    sign_in(page, review["url"] + "?edit=fields", "rita")
    page.get_by_label("amount").press("Enter")
    follow(page, "Discard")
    page.get_by_text("More", exact=True).click()
    page.get_by_label("may ask again").press("Enter")

    press(page, "Reject")

    assert agent.get(review)["state"] == "rejected"
