"""Short ways through the marketplace's API."""

from tests.support.api import Caller

anyone = Caller(None)


def tool(id, name="refund", **keys):
    return {"id": id, "type": "tool", "tool_name": name, "input": {"amount": 5}} | keys


def flow(*steps, **declared):
    return declared | {"workflow": {"steps": list(steps)}}


def draft(manifest=None, slug="helper", **fields):
    return {"slug": slug, "name": slug.title(), "manifest": manifest or {"tools": ["refund"]}} | fields


def submit(person, manifest=None, **fields):
    return person.post("marketplace/submissions", draft(manifest, **fields)).expect(201)


def review_of(reader, submission):
    return reader.get({"id": submission["review_id"]})


def decide(moderator, submission, decision="approve", **fields):
    return moderator.decide(review_of(moderator, submission), decision, **fields)


def reread(person, submission):
    return person.read(f"marketplace/submissions/{submission['id']}")


def on_listing(person, action, slug="helper", **fields):
    return person.post(f"marketplace/listings/{slug}/{action}", **fields)


def listed(slug="helper"):
    return anyone.request("GET", f"marketplace/listings/{slug}")
