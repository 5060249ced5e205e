"""No page invites a request that ends in an error, whoever is looking."""

import re
from collections import defaultdict
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.browser import untidy
from tests.browser.steps import sign_in
from tests.support.endpoint import Endpoint
from tests.support.site import Site

pytestmark = pytest.mark.browser

CRAWL = Path(__file__).with_name("crawl.js").read_text()
ID = re.compile(r"[0-9a-f]{8}-[0-9a-f-]{27}|\b\d+\b")
# What these pages link to depends on the row, so each row is opened. Any other page is opened for one row.
EACH_ROW = re.compile(r"/(reviews/review|workflows/run|marketplace/\w+)/[^/]+/(change/)?$")
AT_ONCE = 4
WAYS_BACK = ("next", "_changelist_filters")
# Of each filter. Longer menus list rows, such as the types of event. The administrator sees every filter.
MOST_VALUES = defaultdict(lambda: 2, administrator=8)
# Each person, with a page that they must come across. A crawl that finds nothing would otherwise pass.
PEOPLE = {
    "administrator": ("ada", "/admin/audit/event/"),
    "reviewer": ("rita", "/admin/reviews/review/bulk/"),
    "auditor": ("audrey", "/admin/workflows/run/"),
    "requester": ("quinn", "/admin/reviews/review/*/"),
    "owner": ("olive", "/admin/reviews/review/*/"),
    "submitter": ("sue", "/marketplace/mine/helper/"),
    "moderator": ("mona", "/admin/marketplace/listing/"),
    "visitor": (None, "/marketplace/listings/helper/"),
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("links") / "site", "sqlite", SECONDKEY_SIGN_UP="true")
    try:
        with Endpoint() as endpoint:
            untidy.start(site, endpoint)
            yield site
    finally:
        site.close()


class Visits:
    """An address is worth a visit if its page is new, or has a new value for one of its filters."""

    def __init__(self, most_values):
        self.pages, self.values, self.most_values = set(), defaultdict(set), most_values

    def add(self, url):
        path, query = urlsplit(url)[2:4]
        page = ID.sub("*", path)
        pages = {page, path if EACH_ROW.search(path) else page}
        is_new = not pages <= self.pages
        self.pages |= pages
        for name, given in parse_qsl(query):
            tried = self.values[page, name]
            # The admin's `o` lists the columns to sort by, in every order.
            value = given.partition(".")[0].lstrip("-") if name == "o" else ID.sub("*", given)
            if value not in tried and len(tried) < (1 if name in WAYS_BACK else self.most_values):
                tried.add(value)
                is_new = True
        return is_new


@pytest.mark.parametrize("kind", PEOPLE)
def test_every_link_and_filter_leads_to_a_page(site, page, kind):
    username, landmark = PEOPLE[kind]
    if username:
        sign_in(page, site.url, username)
    page.goto(f"{site.url}/marketplace/")
    queue = [("/", "the start"), ("/marketplace/", "the start")]
    visits, faults = Visits(MOST_VALUES[kind]), []

    while queue:
        batch, queue = queue[:AT_ONCE], queue[AT_ONCE:]
        replies = page.evaluate(f"(urls) => Promise.all(urls.map(\n{CRAWL}))", [url for url, _ in batch])
        for (url, source), reply in zip(batch, replies, strict=True):
            if reply["status"] >= 400:
                faults.append(f"{reply['status']} at {url}, from {source}")
            queue += [(link, url) for link in reply["links"] if visits.add(link)]

    assert faults == []
    assert landmark in visits.pages
