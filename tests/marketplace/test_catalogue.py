import re

import pytest
from django.test import Client

from config.demo import samples
from marketplace.models import Listing, Submission
from tests.marketplace.building import anyone, decide, listed, on_listing, submit
from tests.support import cast


def slugs(query=""):
    return sorted(each["slug"] for each in anyone.read(f"marketplace/listings{query}")["results"])


def on_page(path):
    return re.findall(r'href="/marketplace/listings/([\w-]+)/"', Client().get(path).text)


@pytest.mark.parametrize("has_live_version", [False, True])
@pytest.mark.parametrize(
    "fate", ["pending", "reject", "request_changes", "withdrawn", "revoked", "quarantined"]
)
def test_nothing_unapproved_is_reachable(
    publish, submitter, moderator, administrator, fate, has_live_version
):
    if has_live_version:
        publish()
    texts = dict.fromkeys(["name", "summary", "description", "changes"], "zebra")
    submission = submit(submitter, {"tools": ["zebra"]}, categories=["zebra"], **texts)
    if fate == "withdrawn":
        submitter.post(f"marketplace/submissions/{submission['id']}/withdraw").expect(200)
    elif fate != "pending":
        decide(
            moderator, submission, fate if fate.startswith(("rej", "req")) else "approve", reason="x"
        ).expect(200)
    if fate == "revoked":
        on_listing(moderator, "revoke", version=submission["version"], reason="x").expect(200)
    if fate == "quarantined":
        on_listing(moderator, "quarantine", reason="x").expect(200)
    stranger = cast.person("otto")
    pages = [
        "",
        "listings/helper/",
        "creators/sue/",
        "mine/helper/",
        f"submissions/{submission['id']}/download/",
        f"submissions/{submission['id']}/edit/",
    ]
    routes = [
        "listings",
        "listings/helper",
        "listings/helper/install",
        f"submissions/{submission['id']}",
        "submissions",
        "installations",
    ]

    seen = [
        browser.get(f"/marketplace/{path}").text for browser in (Client(), stranger.browser) for path in pages
    ]
    seen += [
        caller.request("GET", f"marketplace/{route}").text
        for caller in (anyone, stranger)
        for route in routes
    ]

    assert "zebra" not in "".join(seen).lower()
    assert slugs("?q=zebra") == slugs("?category=zebra") == on_page("/marketplace/?q=zebra") == []
    assert slugs() == (["helper"] if has_live_version and fate != "quarantined" else [])
    assert on_listing(administrator, "install", version=submission["version"]).status_code == 404
    if not slugs():
        unknown = on_listing(stranger, "rate", "no-such", stars=5)
        for action, body in [
            ("rate", {"stars": 5}),
            ("report", {"reason": "x"}),
            ("quarantine", {"reason": "x"}),
        ]:
            assert on_listing(stranger, action, **body).text == unknown.text


def test_search_categories_creators_and_featured_listings(publish, moderator):
    publish(slug="alpha", summary="Handles 100% of refunds", categories=["Finance", "Größe"])
    publish(slug="beta", description="Writes posts", categories=["finance tools"])
    decide(moderator, submit(cast.person("otto"), slug="gamma")).expect(200)
    moderator.browser.post(
        f"/admin/marketplace/listing/{Listing.objects.get(slug='beta').pk}/", {"feature": "yes"}
    )

    queries = [
        "q=REFUNDS+handles",
        "q=%25",
        "q=finance",
        "category=FINANCE",
        "category=größe",
        "creator=otto",
        "featured=true",
    ]
    assert [slugs(f"?{query}") for query in queries] == [
        ["alpha"],
        ["alpha"],
        ["alpha", "beta"],
        ["alpha"],
        ["alpha"],
        ["gamma"],
        ["beta"],
    ]
    assert on_page("/marketplace/") == ["beta", "alpha", "gamma"]
    assert on_page("/marketplace/?category=Finance") == ["alpha"]
    assert on_page("/marketplace/creators/sue/") == ["beta", "alpha"]
    assert on_page("/marketplace/?q=%00&category=%00&page=x") == []
    assert Client().get("/marketplace/creators/mona/").status_code == 404


def test_ratings_count_once_a_person_and_installs_are_counted(install, submitter, reviewer, colleague):
    install({"tools": ["email"], "hosts": ["*.example.com"]})
    for person, stars in [(reviewer, 1), (reviewer, 5), (colleague, 4)]:
        assert on_listing(person, "rate", stars=stars).status_code == 204

    assert [
        on_listing(p, "rate", stars=s).status_code for p, s in [(submitter, 5), (reviewer, 6), (anyone, 5)]
    ] == [403, 400, 401]
    listing = listed().json()
    assert (listing["rating"], listing["rating_count"], listing["installs"]) == (4.5, 2, 1)
    assert [power["text"] for power in listing["powers"]][1:] == [
        "Send email from this server, to any address",
        "Send requests to any host under example.com",
    ]


def test_a_description_is_markdown_and_nothing_more(publish, moderator):
    description = (
        "# Title\n**bold** [ok](https://example.com) [bad](javascript:alert(1)) <script>alert(1)</script>\n"
        "<img src=x onerror=alert(1)> ![pixel](https://example.com/p.png) "
        '[t](https://e.com "a\\" onclick=\\"x") &#x202e;'
    )
    submission = publish(name="<i>Helper</i>", description=description, categories=["<i>"], changes="<i>")

    for page in (
        Client().get("/marketplace/listings/helper/"),
        moderator.browser.get(f"/admin/reviews/review/{submission['review_id']}/"),
    ):
        prose = page.text.split('class="sk-prose"')[1].partition("</div>")[0]
        assert set(re.findall(r"<(\w+)", prose)) == {"h3", "p", "strong", "a"}
        assert set(re.findall(r'<a href="([^"]*)" rel="nofollow[^"]*">', prose)) == {
            "https://example.com",
            "https://example.com/p.png",
            "https://e.com",
        }
        assert "<i>" not in page.text
        assert "\u202e" not in page.text


def test_a_private_catalogue_needs_a_sign_in(publish, submitter, settings):
    publish()
    settings.SECONDKEY_PRIVATE_CATALOGUE = True

    for path in ("/marketplace/", "/marketplace/listings/helper/", "/marketplace/creators/sue/"):
        assert (Client().get(path).status_code, submitter.browser.get(path).status_code) == (302, 200)
    for route in ("marketplace/listings", "marketplace/listings/helper"):
        assert (anyone.request("GET", route).status_code, submitter.request("GET", route).status_code) == (
            401,
            200,
        )


def test_the_demo_has_listings_in_each_state(db, monkeypatch):
    monkeypatch.setenv("SECONDKEY_DEMO_BUDGETS", "")
    samples.load()

    assert set(Submission.objects.values_list("state", flat=True)) == set(Submission.State.values)
    assert Listing.objects.filter(quarantined_at__isnull=False).exists()
    assert on_page("/marketplace/") == ["refund-helper", "inbox-triage", "release-notes"]
