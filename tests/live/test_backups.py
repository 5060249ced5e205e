import re

import pytest

from core import exactjson
from secondkey import Client
from tests.attachments.samples import PNG, upload
from tests.marketplace.building import decide, flow, on_listing, submit
from tests.support.waiting import until
from tests.workflows.building import agent_step, gate

EXACT = exactjson.loads('{"z": 12345678901234567890, "a": 0.10, "text": "\\u2028 é"}')


def everything(site):
    paths = [
        ("support-bot", "reviews"),
        ("ada", "runs"),
        ("ada", "marketplace/installations"),
        ("sue", "marketplace/submissions"),
    ]
    return [site[name].request("GET", path).text.replace(site.url, "") for name, path in paths]


@pytest.fixture
def old(new_site, endpoint):
    people = [{"username": "sue"}, {"username": "mona", "roles": ["marketplace-admins"]}]
    workflow = {"name": "flow", "definition": {"steps": [gate("yes"), agent_step("pay")]}}
    return (
        new_site()
        .populate(
            users=people, agents=[{"name": "worker", "runs": endpoint.runs("pay")}], workflows=[workflow]
        )
        .start()
    )


@pytest.mark.services
def test_moving_from_sqlite_to_postgres_and_back_loses_nothing(old, new_site, endpoint):
    bot = old["support-bot"]
    approved = old["rita"].approve(bot.propose(), arguments=EXACT).expect(200)
    run = bot.start("flow", EXACT)
    decide(old["mona"], submit(old["sue"], flow(gate("own")))).expect(200)
    on_listing(old["ada"], "install").expect(201)
    file = upload(bot, PNG * 2000)
    before = everything(old)
    old.kill()
    head = old.run("audit", "verify").stdout.split()[-1]
    old.run("backup", "all.gz")

    new = new_site("postgres")
    new.run("restore", old.folder / "all.gz", "--nothing-ran-since")
    new.keys = old.keys
    new.start()

    assert everything(new) == before
    assert Client(new.url, bot.key).download(file["id"]) == PNG * 2000
    assert new["support-bot"].claim(approved).expect(200)["arguments"] == EXACT
    new["rita"].approve(new["rita"].get({"id": run["steps"][0]["review_id"]})).expect(200)
    assert (new["support-bot"].run(run, "?wait=30")["state"], len(endpoint.received)) == ("completed", 1)
    assert submit(new["sue"])["version"] == 2
    new.run("backup", "all.gz")
    back = new_site()
    back.run("restore", new.folder / "all.gz", "--nothing-ran-since")
    assert "whole" in back.run("audit", "verify", "--head", head).stdout


@pytest.mark.slow
def test_a_restore_keeps_the_times_that_django_would_stamp_afresh(new_site):
    old, new = new_site().populate(), new_site()
    linked = "from allauth.socialaccount.models import SocialAccount as Linked"
    link = "Linked.objects.create(user=User.objects.first(), provider='company', uid='1')"
    show = "print(Linked.objects.values_list('date_joined', 'last_login').get())"
    before = old.run("shell", "-v0", "-c", f"{linked}; {link}; {show}").stdout
    old.run("backup", "all.gz")

    new.run("restore", old.folder / "all.gz")

    assert new.run("shell", "-v0", "-c", f"{linked}; {show}").stdout == before


@pytest.mark.slow
def test_a_restore_repeats_nothing_that_ran_after_the_backup(old, new_site, endpoint):
    bot, rita = old["support-bot"], old["rita"]
    approved, run = rita.approve(bot.propose()).expect(200), bot.start("flow")
    old["ada"].post("stops").expect(201)
    rita.approve(rita.pending()[0]).expect(200)
    old.run("backup", "all.gz")
    old["ada"].post("stops/lift")
    bot.claim(approved).expect(200)
    until(lambda: endpoint.received)
    old.kill()
    file, new = old.folder / "all.gz", new_site()
    (old.folder / "cut.gz").write_bytes(file.read_bytes()[:-200])

    assert "cut short" in new.run("restore", old.folder / "cut.gz", check=False).stderr
    assert re.search("2 call.* marked unknown", new.run("restore", file).stdout)
    new.run("shell", "-c", "from django.core.cache import cache; cache.set('a second factor', 'needs it')")
    assert "in use" in old.run("restore", file, check=False).stderr

    halfway = new_site()
    load = f"from operations.backups import *; restore(Path('{file}'), stopped=True)"
    show = "from reviews.services import stops; print(stops.stopped(None))"
    assert "did not finish" in halfway.run("shell", "-c", f"{load}; {show}").stdout

    new.keys = old.keys
    new.start()["ada"].post("stops/lift")
    assert new["support-bot"].claim(approved).expect(409)["execution"] == "unknown"
    assert (new["support-bot"].run(run)["state"], len(endpoint.received)) == ("blocked", 1)
