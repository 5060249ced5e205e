import re
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.browser.steps import follow, press, sign_in
from tests.support.mail import body
from tests.support.waiting import until

pytestmark = pytest.mark.browser

PHONE = {"width": 375, "height": 700}
CARD = "4000-made-up"


@pytest.fixture
def desk(new_site, mail_server):
    return (
        new_site(EMAIL_URL=mail_server.url)
        .populate(
            tools=[{"name": "charge", "secret_fields": ["pan"]}],
            policy={"rules": [{"name": "careful", "tools": ["delete"], "effect": "review", "undo": "2m"}]},
        )
        .start()
    )


def ready(page):
    page.wait_for_selector("html[data-keys-ready]")


def key(page, name):
    """Presses a key that leads to another page."""
    ready(page)
    with page.expect_navigation():
        page.keyboard.press(name)
    ready(page)


def test_thirty_mixed_items_by_keyboard_alone(desk, page):
    agent, plan = desk["support-bot"], ["approve", "reject", "edit", "preset", "answer", "reason"] * 5
    question = {"kind": "question", "instructions": "Which?"}
    reviews = [
        agent.propose("refund", {"amount": n}, **(question if kind == "answer" else {}))
        for n, kind in enumerate(plan)
    ]
    sign_in(page, desk.url, "rita")
    ready(page)
    for name in "jjk?":
        page.keyboard.press(name)
    expect(page.get_by_text("Next, previous")).to_be_visible()
    page.keyboard.press("Escape")
    key(page, "Enter")
    key(page, "j")
    key(page, "k")

    for review, kind in zip(reviews, plan, strict=True):
        assert review["id"] in page.url.split("?")[0]
        if kind == "edit":
            key(page, "e")
            page.keyboard.press("Control+a")
            page.keyboard.type("1.50")
            expect(page.locator("[data-edits] ins")).to_have_text("1.50")
        elif kind in ("answer", "reason"):
            page.keyboard.press("e" if kind == "answer" else "c")
            page.keyboard.type("a rare jerk")
        if kind == "reason":
            page.keyboard.press("Escape")
        key(page, {"approve": "a", "reject": "r", "preset": "2", "reason": "r"}.get(kind, "Control+Enter"))

    expected = {
        "approve": {"state": "approved", "was_edited": False},
        "reject": {"state": "rejected", "reason": None},
        "edit": {"state": "approved", "arguments": {"amount": Decimal("1.50")}},
        "preset": {"state": "rejected", "reason": "The details are wrong."},
        "answer": {"state": "approved", "answer": "a rare jerk"},
        "reason": {"state": "rejected", "reason": "a rare jerk"},
    }
    for review, kind in zip(map(agent.get, reviews), plan, strict=True):
        assert review | expected[kind] == review


def test_typing_decides_nothing_and_a_held_key_decides_one(desk, page):
    agent = desk["support-bot"]
    first = agent.propose("delete", {"n": 0})
    agent.propose("refund", {"n": 1})
    sign_in(page, first["url"], "rita")
    ready(page)

    page.keyboard.press("c")
    for text in ["arejk", "ui?19", "xbsg\n"]:
        page.keyboard.type(text)
        agent.propose("refund", {"arrives": text})
    page.keyboard.press("Control+Enter")
    assert [review["votes"] for review in agent.pending()] == [[]] * 5

    page.keyboard.press("Escape")
    with page.expect_navigation():
        page.keyboard.down("a")
    ready(page)
    for _ in range(20):
        page.keyboard.down("a")  # Each is an auto-repeat.
    page.keyboard.up("a")
    assert [review["id"] for review in agent.pending() if review["votes"]] == [first["id"]]
    assert len(agent.pending()) == 5

    key(page, "u")
    assert agent.get(first)["votes"] == []


def test_the_inbox_is_live_without_moving_and_a_flood_can_be_decided_together(desk, page, mail_server):
    agent = desk["support-bot"]
    gone, stays = agent.propose("refund", {"n": -2}), agent.propose("refund", {"n": -1})
    sign_in(page, desk.url, "rita")
    row = page.locator(f"[data-id='{stays['id']}']")
    place = row.bounding_box()

    desk["colin"].reject(gone)
    expect(page.locator(".sk-gone")).to_have_count(1)
    for number in range(100):
        agent.propose("refund", {"n": number}, timeout_seconds=7200)
    expect(page.get_by_text("New reviews have arrived")).to_be_visible()
    assert row.bounding_box() == place

    key(page, "g")
    page.get_by_role("button", name="Select all").click()
    with page.expect_navigation():
        page.keyboard.press("b")
    press(page, "Approve the ticked")
    assert len(agent.pending()) == 51
    until(lambda: any("reviews are waiting" in mail["Subject"] for mail in mail_server.to("rita")))
    assert len(mail_server.to("rita")) < 15


def test_nothing_is_hidden_cut_off_or_leaked_on_a_phone(desk, page, mail_server):
    agent, spoof = desk["support-bot"], "<img src=x onerror=alert(1)>\u202e\u200b\U000e0041p\u0430y"
    script = "echo hello" + "\n" * 300 + "x" * 20_000 + "\nrm -rf /important"
    review = agent.propose("charge", {spoof: spoof, "pan": CARD, "arabic": "مرحبا بالعالم", "script": script})
    page.set_viewport_size(PHONE)
    sign_in(page, review["url"], "rita")
    ready(page)

    shown = page.locator(".sk-fields").first.inner_text()
    assert all(
        text in shown for text in ["U+202E", "U+200B", "U+E0041", "U+0430", "<img", "مرحبا بالعالم", "rm -rf"]
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    page.keyboard.press("a")  # The end is not on screen yet, so this only scrolls.
    assert agent.get(review)["state"] == "pending"
    key(page, "e")
    page.keyboard.press("Control+Enter")  # Nor does the editor approve what it could not show.
    expect(page.get_by_text("U+202E").first).to_be_visible()
    follow(page, "Discard")
    [mail] = until(lambda: mail_server.to("rita"))
    assert CARD not in page.content() + body(mail) + body(mail, "html")

    press(page, "Reveal")
    assert CARD in page.content()
    press(page, "Approve")
    assert agent.claim(review)["arguments"] == review["arguments"]


@pytest.mark.parametrize(("scheme", "size"), [("light", {"width": 1280, "height": 800}), ("dark", PHONE)])
def test_the_main_pages_fit_and_have_no_serious_accessibility_finding(new_site, page, scheme, size):
    site = new_site()
    site.migrate().serve(command="demo")
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size(size)
    sign_in(page, site.url, "demo", re.search(r"Password: (\S+)", site.log())[1])
    ids = page.locator("[data-id]").evaluate_all("rows => rows.map(row => row.dataset.id)")
    named = ["edit_file", "pay_invoice", "walnut", "draft ready"]
    paths = [page.get_by_role("link", name=name).first.get_attribute("href") for name in named]
    paths += [paths[0] + "?edit=fields", "/admin/", "/admin/reviews/review/bulk/?id=" + "&id=".join(ids)]
    paths += [
        "/admin/insights/dashboard/",
        "/admin/reviews/review/",
        "/admin/audit/event/",
        "/account/notices/",
    ]
    page.goto(site.url + paths[3])
    follow(page, "Open the run")

    found = []
    for url in [page.url, *(site.url + path for path in paths)]:
        page.goto(url)
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"], url
        serious = [
            v for v in Axe().run(page).response["violations"] if v["impact"] in ("serious", "critical")
        ]
        found += [(url, each["id"], node["html"][:150]) for each in serious for node in each["nodes"][:2]]
    assert found == []


def test_times_follow_the_readers_zone(shared_site, chromium):
    review = shared_site["support-bot"].propose("zoned")
    with chromium.new_context(timezone_id="Asia/Kathmandu", locale="en-GB") as context:
        sign_in(page := context.new_page(), review["url"], "rita")

        local = datetime.fromisoformat(review["expires_at"]).astimezone(ZoneInfo("Asia/Kathmandu"))
        expect(page.locator("time").first).to_contain_text(f"{local:%H:%M:%S}")
