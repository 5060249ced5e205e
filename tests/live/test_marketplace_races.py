from functools import partial

from tests.marketplace.building import decide, draft, flow, on_listing, review_of, submit
from tests.support.api import Caller
from tests.support.waiting import at_once
from tests.workflows.building import gate

PEOPLE = [{"username": "sue"}, {"username": "otto"}, {"username": "mona", "roles": ["marketplace-admins"]}]


def test_races_in_the_marketplace_have_one_winner(new_site, backend):
    site = new_site(backend).populate(users=PEOPLE)
    site.serve()
    sue, otto, mona, ada, bot = (site[name] for name in ("sue", "otto", "mona", "ada", "support-bot"))

    for number in range(4):
        # Two people want one slug.
        replies = at_once(
            *(partial(each.post, "marketplace/submissions", draft(slug=f"a{number}")) for each in (sue, otto))
        )
        assert sorted(reply.status_code for reply in replies) == [201, 403]

        # An approval meets the version that replaces it.
        slug = f"b{number}"
        seen = review_of(mona, submit(sue, slug=slug, description="Seen."))
        approval, *_ = at_once(
            partial(mona.approve, seen), *[partial(submit, sue, slug=slug, description="Unseen.")] * 2
        )
        listing = sue.request("GET", f"marketplace/listings/{slug}")
        assert (approval.status_code, listing.json().get("description")) in [(200, "Seen."), (409, None)]

    # A quarantine meets proposals and starts.
    for slug, manifest in [("outside", None), ("inside", flow(gate("yes")))]:
        decide(mona, submit(sue, manifest, slug=slug)).expect(200)
        on_listing(ada, "install", slug).expect(201)
    outside = Caller(site.run("key", "--agent", "outside").stdout.strip(), url=site.url)
    asking = [
        partial(outside.post, "reviews", tool="refund", arguments={}),
        partial(bot.post, "workflows/inside/runs"),
    ]
    for _ in range(4):
        quarantines = [
            partial(on_listing, mona, "quarantine", slug, reason="x") for slug in ("outside", "inside")
        ]
        assert {reply.status_code for reply in at_once(*asking * 3, *quarantines, *asking * 3)} <= {
            200,
            201,
            409,
        }
        assert site["rita"].pending() == []
        for slug in ("outside", "inside"):
            on_listing(mona, "lift", slug).expect(200)
