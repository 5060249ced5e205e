"""Everything that an installation shows through its API, its pages and its commands."""

import html
import re
from contextlib import contextmanager

import httpx

from core import exactjson
from tests.support.site import PASSWORD

LISTS = {
    "support-bot": ["reviews", "workflows"],
    "stopped-bot": ["reviews"],
    "rita": ["reviews", "grants"],
    "fay": ["reviews"],
    "dora": ["reviews"],
    "pat": ["reviews", "runs", "marketplace/submissions"],
    "mona": ["reviews"],
    "sue": ["marketplace/submissions"],
    "ada": ["runs", "workflows", "grants", "stops", "marketplace/listings", "marketplace/installations"],
}


def listed(caller, path):
    page = caller.read(f"{path}?limit=200")
    yield from page["results"]
    while page["next"]:
        page = caller.read(httpx.URL(page["next"]).raw_path.decode())
        yield from page["results"]


def by_key(rows):
    return {next(row[key] for key in ("id", "name", "agent") if key in row): row for row in rows}


def api(site):
    """The replies, by their reader and path. Lists are keyed, so that they may grow."""
    seen = {
        f"{name}: {path}": by_key(listed(site[name], path)) for name, paths in LISTS.items() for path in paths
    }
    paths = [
        *(f"workflows/{name}" for name in seen["ada: workflows"]),
        *(f"marketplace/listings/{row['slug']}" for row in seen["ada: marketplace/listings"].values()),
    ]
    return seen | {f"ada: {path}": site["ada"].read(path) for path in paths}


def reviews(seen):
    return {id: row for path, rows in seen.items() if path.endswith(": reviews") for id, row in rows.items()}


def events(site):
    return by_key(map(exactjson.loads, site.run("audit", "export").stdout.split("\n")[:-1]))


def losses(before, after, path=""):
    """Where `after` lacks something of `before`, or has another value. It may have more keys."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key, value in before.items():
            if key in after:
                yield from losses(value, after[key], f"{path}/{key}")
            else:
                yield f"{path}/{key} is gone"
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        yield from losses(dict(enumerate(before)), dict(enumerate(after)), path)
    elif repr(before) != repr(after):  # Unlike ==, this tells 0.10 from 0.1, and 1 from true.
        yield f"{path} was {before!r}, and is {after!r}"


@contextmanager
def signed_in(site, username):
    with httpx.Client(base_url=site.url, follow_redirects=True, timeout=60) as browser:
        login = browser.get("/admin/")
        form = {
            "username": username,
            "password": PASSWORD,
            "csrfmiddlewaretoken": browser.cookies["csrftoken"],
        }
        assert browser.post(login.url, data=form).url.path != login.url.path
        yield browser


def page(browser, url):
    reply = browser.get(httpx.URL(url).path)
    assert reply.status_code == 200, url
    return reply.text


def attempts(site, runs):
    """The number and the error of each attempt that each run's page lists."""
    with signed_in(site, "ada") as browser:
        pages = {id: page(browser, run["url"]) for id, run in runs.items()}
    return {
        id: [
            (int(number), html.unescape(error))
            for number, error in re.findall(r"Attempt (\d+):.*?\. (.*)</p>", text)
        ]
        for id, text in pages.items()
    }


def webhook_secret(site):
    with signed_in(site, "ada") as browser:
        link = re.search(r'href="([^"]+)"[^>]*>ledger<', page(browser, "/admin/notifications/receiver/"))[1]
        return re.search(r"whsec_[\w+/=]+", page(browser, link))[0]
