import re

import pytest
from playwright.sync_api import expect

from tests.browser.steps import follow, press, sign_in
from tests.support.site import ROOT

pytestmark = pytest.mark.browser


def test_a_document_is_sent_back_and_published_and_a_run_starts_with_a_file(new_site, page):
    site = new_site()
    site.migrate().serve(command="demo")
    sign_in(page, site.url, "demo", re.search(r"Password: (\S+)", site.log())[1])
    follow(page, re.compile("Workflows$"))
    follow(page, "publish_document")
    press(page, "Start")
    run_url = page.url

    follow(page, "Open the review")
    page.locator("#reason").fill("Make it shorter.")
    press(page, "Request changes")
    page.goto(run_url)
    follow(page, "Open the review")
    expect(page.get_by_text("round 2")).to_be_visible()
    press(page, "Approve")
    page.goto(run_url)

    expect(page.locator("header").get_by_text("Completed")).to_be_visible()
    expect(page.locator(".sk-node.sk-skipped")).to_contain_text("manager")
    page.locator(".sk-node", has_text="calls the agent writer").click()
    expect(page.locator("#step-draft").get_by_text("Round 1")).to_be_visible()

    follow(page, re.compile("Workflows$"))
    follow(page, "moderate_post")
    page.get_by_label("Pictures").set_input_files(ROOT / "config/demo/profits.png")
    expect(page.get_by_label("On behalf of")).to_be_empty()
    press(page, "Start")
    expect(page.get_by_text("profits.png")).to_be_visible()
