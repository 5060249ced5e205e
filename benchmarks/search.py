"""Searching History with 1,000,000 reviews, on PostgreSQL."""

import argparse
import time
from statistics import median

from benchmarks import harness
from benchmarks.support.cloning import clone, execute, uuid
from reviews.models import Review, SearchText, Seat
from reviews.search import trigrams

ARGUMENTS = {"customer": "Åsa Öberg", "amount": 40, "currency": "SEK", "order_id": "ZX-7781"}
REASONING = "The parcel arrived dented, and the customer has sent a photo of it."
SEARCHES = {
    "An order's id, in one review": "zx-7781",
    "A customer, in 100 reviews": "customer-4711@",
    "A word in every review": "parcel",
    "A word in the oldest tenth only": "legacy",
    "A word that is nowhere": "nowhere",
    "Two letters that are nowhere": "qq",
}


def fill(site, count):
    """Each copy has its own order, and one of 10,000 customers."""
    site.serve()
    proposed = site["support-bot"].propose("issue_credit", ARGUMENTS, reasoning=REASONING)
    done = site["rita"].reject(proposed).expect(200)
    site["rita"].read("reviews?q=parcel")
    site.kill("web")
    created, id = f"created_at - interval '89 days' * ({count} - n) / {count}", uuid("past")
    clone(site, Review, f"id = '{done['id']}'", count, id=id, created_at=created)
    clone(site, Seat, f"review_id = '{done['id']}'", count, review_id=id)
    own = f"'ab-' || n || ' customer-' || n % 10000 || '@example.com ' || left({id}::text, 8)"
    own += f" || CASE WHEN n < {count // 10} THEN ' legacy' ELSE '' END"
    text = f"replace(text, 'zx-7781', {own})"
    execute(site, f"DROP INDEX {trigrams.INDEX}")  # Building it afterwards is quicker.
    copy = {"review_id": id, "created_at": created, "text": text, "public_length": f"length({text})"}
    clone(site, SearchText, f"review_id = '{done['id']}'", count, **copy)
    execute(site, trigrams.POSTGRES[-1])
    execute(site, "VACUUM ANALYZE")


def seconds(browser, text):
    started = time.perf_counter()
    page = browser.get("/admin/reviews/review/", params={"q": text}).raise_for_status().text
    assert ("issue_credit" in page) != (text in ("nowhere", "qq")), text
    return time.perf_counter() - started


def main(count):
    with harness.site(True, BROKER_URL="") as site:
        fill(site.populate(), count)
        site.serve()
        browsers = [harness.browser(site, name) for name in ["ada", "rita"]]
        print(f"{'':36} Administrator  Reviewer")
        for name, text in SEARCHES.items():
            times = (median(seconds(browser, text) for _ in range(3)) for browser in browsers)
            print(f"{name:36}", *(f"{each:10.2f} s" for each in times), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--past", type=int, default=1_000_000)
    main(parser.parse_args().past)
