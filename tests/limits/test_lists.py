import pytest

from tests.workflows.building import gate

LIMIT = 10_000


@pytest.fixture(autouse=True)
def small_limit(settings):
    settings.SECONDKEY_MAX_BODY_BYTES = LIMIT


def pages(caller, path):
    found = []
    while path:
        page = caller.read(path)
        found.append(page["results"])
        path = page["next"] and page["next"].partition("/api/v1/")[2]
    return found


def test_large_reviews_come_whole_in_shorter_pages(agent):
    sizes = [10, 10, 9000, 4000, 4000, 4000, 10]
    ids = [agent.propose("write", {"text": "x" * size})["id"] for size in sizes]

    found = pages(agent, "reviews")

    assert [len(page) for page in found] == [3, 1, 3]
    listed = [(each["id"], len(each["arguments"]["text"])) for page in found for each in page]
    assert listed == list(zip(ids, sizes, strict=True))[::-1]


def test_a_run_counts_with_its_steps_and_pending_reviews(define, agent):
    define(gate("a", data={"x": "{{workflow.input.x}}"}))
    ids = [agent.start("flow", {"x": "x" * size})["id"] for size in (1, 1, 2000, 2000, 4000)]

    found = pages(agent, "runs")

    assert [len(page) for page in found] == [1, 1, 3]
    assert [run["id"] for page in found for run in page] == ids[::-1]


def test_a_batch_stops_deciding_when_its_reply_is_full(agent, reviewer):
    reviews = [agent.propose("write", {"text": str(n) * 9000}) for n in range(5)]
    votes = [{"id": r["id"], "payload_hash": r["payload_hash"], "decision": "approve"} for r in reviews]

    results = reviewer.post("reviews/decisions", decisions=votes).expect(200)["results"]

    assert [each["status"] for each in results] == [200, 200, 200, 429, 429]
    assert results[3]["problem"]["code"] == "reply_full"
    assert agent.get(reviews[3])["state"] == "pending"
    again = reviewer.post("reviews/decisions", decisions=votes[3:]).expect(200)["results"]
    assert [each["review"]["state"] for each in again] == ["approved", "approved"]


def test_a_run_lists_as_many_of_its_pending_reviews_as_fit(define, agent):
    define(*(gate(name, depends_on=[], data={"x": "{{workflow.input.x}}"}) for name in "abc"))

    small, large = (agent.start("flow", {"x": "x" * size}) for size in (1, 6000))

    assert (len(small["reviews"]), len(large["reviews"])) == (3, 1)
    assert all(step["review_id"] for step in large["steps"])
