import asyncio
import inspect
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

from secondkey import AsyncClient, Client, Gate
from tests.support.site import ROOT
from tests.support.waiting import until


def test_both_clients_have_the_same_methods():
    def methods(client):
        found = inspect.getmembers(client, inspect.isfunction)
        return {name: list(inspect.signature(method).parameters) for name, method in found if name[0] != "_"}

    assert methods(Client) == methods(AsyncClient)


def test_numbers_are_floats_unless_a_float_would_lose_digits(shared_site):
    long = Decimal("0.1234567890123456789012")

    with Client(shared_site.url, shared_site.keys["support-bot"]) as client:
        review = client.propose("t", {"short": 19.9, "long": long})

    assert review.arguments == {"short": 19.9, "long": long}


def test_a_person_lists_and_decides_through_the_async_client(shared_site):
    made = [shared_site["support-bot"].propose("paged")["id"] for _ in range(3)]

    async def review_all():
        async with AsyncClient(shared_site.url, shared_site.keys["rita"]) as client:
            reviews = [review async for review in client.reviews(tool="paged", limit="2")]
            await client.message(reviews[0], "Why?")
            await client.decide(reviews[0], "reject", reason="No.")
            return reviews, [event["type"] async for event in client.events(reviews[0])]

    reviews, events = asyncio.run(review_all())

    assert [review.id for review in reviews] == made[::-1]
    assert events == ["review.created", "review.message", "review.rejected"]


def test_the_gate_reads_the_environment_and_tells_of_an_edit(shared_site, monkeypatch):
    gate, rita = Gate(), shared_site["rita"]
    monkeypatch.setenv("SECONDKEY_URL", shared_site.url + "/")
    monkeypatch.setenv("SECONDKEY_KEY", shared_site.keys["support-bot"] + "\n")
    monkeypatch.setenv("SECONDKEY_WAIT", "60")

    @gate.requires_approval
    def double(number):
        return 2 * number

    def edit():
        [review] = until(lambda: rita.read("reviews?run_id=from-environment")["results"])
        rita.approve(review, arguments={"number": 4})

    with ThreadPoolExecutor() as pool, gate.using(run_id="from-environment"):
        pool.submit(edit)
        assert double(1) == 8
    assert "number from 1 to 4" in gate.last_review.feedback.message


def test_the_task_loop_example_resumes_and_replans_from_feedback(shared_site):
    rita = shared_site["rita"]
    environment = os.environ | {
        "SECONDKEY_URL": shared_site.url,
        "SECONDKEY_KEY": shared_site.keys["support-bot"],
    }

    def start():
        return subprocess.check_output(
            [sys.executable, ROOT / "examples/task_loop.py", "T-7"], env=environment, text=True
        )

    def latest():
        return rita.read("reviews?run_id=T-7")["results"][0]

    assert "Proposed refund" in start()
    assert "Still waiting" in start()
    rita.reject(latest(), reason="At most 40 for one lamp.")
    assert "amount 40" in start()
    rita.reject(latest(), reason="No refunds on sale items.")
    assert "Proposed send_voucher: order_id A-1042, amount 40" in start()
    rita.approve(latest())
    assert "Sent a voucher of 40" in start()
    assert "not run again" in start()


def test_the_agent_answers_a_reviewers_question_while_it_waits(scene, refund):
    call = scene.start(
        refund, "A-1", 5, gate={"on_message": lambda review, text: f"{review.tool}: {text[::-1]}"}
    )

    scene.rita.act(scene.review(), "messages", text="why")

    assert until(lambda: scene.review()["messages"][1:])[0]["text"] == "refund: yhw"
    scene.rita.approve(scene.review())
    assert call.result() == {"receipt": 1}
    assert len(scene.review()["messages"]) == 2


def test_the_agent_asks_a_person(shared_site):
    rita = shared_site["rita"]
    with (
        Client(shared_site.url, shared_site.keys["support-bot"], wait=60) as client,
        ThreadPoolExecutor() as pool,
    ):
        asked = pool.submit(
            client.ask, "How many?", {"properties": {"n": {"type": "integer"}}}, run_id="asking"
        )

        rita.approve(until(lambda: rita.read("reviews?run_id=asking")["results"])[0], answer={"n": 3})

        assert asked.result() == {"n": 3}


def test_a_listing_is_submitted_read_and_withdrawn(shared_site):
    with Client(shared_site.url, shared_site.keys["colin"]) as client:
        made = client.submit("from-sdk", "From the SDK", {"tools": ["refund"]}, summary="Hides\u200b")

        assert [(each.code, each.path) for each in made.findings] == [("hidden_characters", "summary")]
        assert client.get_submission(made.id).state == "pending"
        assert client.withdraw(made).state == "withdrawn"
        assert [each.version for each in client.submissions(slug="from-sdk")] == [1]
