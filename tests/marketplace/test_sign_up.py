import re

import pytest
from django.core.management import CommandError
from django.test import Client

from accounts.models import Role, User
from marketplace.services import submissions
from tests.marketplace.building import draft, on_listing, submit
from tests.support import commands
from tests.support.api import Caller
from tests.workflows.building import gate

SIGN_UP = "/marketplace/sign-up/"


@pytest.fixture
def sign_up(db, settings):
    settings.SECONDKEY_SIGN_UP = True
    return lambda username, email: Client().post(SIGN_UP, {"username": username, "email": email})


@pytest.fixture
def outsider(sign_up):
    sign_up("sam", "sam@example.com")
    return Caller(commands.run("key", "--user", "sam").strip(), account=User.objects.get(username="sam"))


def test_it_is_off_by_default(db):
    assert Client().post(SIGN_UP, {"username": "sam", "email": "sam@example.com"}).status_code == 404
    assert not User.objects.exists()


def test_the_emailed_link_sets_the_password_and_leads_to_their_listings(outsider, background, mailoutbox):
    background()
    browser, password = Client(), "a long test password"

    form = browser.get(re.search(r"http://\S+", mailoutbox[0].body)[0], follow=True)
    done = browser.post(
        form.redirect_chain[-1][0], {"new_password1": password, "new_password2": password}, follow=True
    )

    assert done.redirect_chain[-1][0] == "/marketplace/mine/"
    assert submit(outsider)["state"] == "pending"


def test_it_tells_nobody_whose_address_is_known(sign_up, reviewer, background, mailoutbox):
    assert "on its way" in sign_up("other", "RITA@example.com").text
    assert "That username is taken." in sign_up("Rita", "new@example.com").text
    background()

    assert (mailoutbox, User.objects.count()) == ([], 1)


def test_an_outsider_gets_nothing_but_the_marketplace(outsider, define):
    define(gate("yes"))
    submission = submit(outsider)

    for path in (
        "/admin/",
        "/admin/reviews/review/",
        "/admin/marketplace/submission/",
        f"/admin/reviews/review/{submission['review_id']}/",
    ):
        assert outsider.browser.get(path, follow=True).redirect_chain[-1][0].startswith("/marketplace/mine/")
    assert outsider.browser.get("/account/away/").status_code == outsider.post("me/away").status_code == 403
    assert outsider.post("workflows/flow/runs").status_code == 403
    assert outsider.read("workflows")["results"] == []


@pytest.mark.parametrize("name", ["sam", "sam@example.com"])
def test_choosing_someones_name_does_not_open_their_reviews(agent, sign_up, name):
    before = agent.propose(on_behalf_of=name)
    sign_up("sam", "sam@example.com")
    after, sam = agent.propose(on_behalf_of=name), Caller(commands.run("key", "--user", "sam").strip())

    assert [sam.act(review, "cancel").status_code for review in (before, after)] == [404, 404]
    assert sam.read("reviews")["results"] == []


def test_nor_does_it_collect_the_roles_meant_for_them(outsider, apply, administrator):
    with pytest.raises(CommandError, match='Someone signed up as "sam"'):
        apply({"users": [{"username": "sam", "roles": ["reviewers"]}]})

    form = {
        "username": "sam",
        "is_active": "on",
        "is_outsider": "on",
        "groups": Role.objects.get(name="reviewers").pk,
    }
    assert (
        "untick"
        in administrator.browser.post(f"/admin/accounts/user/{outsider.account.pk}/change/", form).text
    )
    assert outsider.account.roles == []


def test_an_outsider_cannot_flood_staff_with_mail(outsider, reviewer, monkeypatch):
    monkeypatch.setattr(submissions, "MAX_VERSIONS_AN_HOUR", 1)
    submit(outsider)

    assert outsider.post("marketplace/submissions", draft()).status_code == 429
    assert (
        on_listing(outsider, "maintainers", username="rita").text
        == on_listing(outsider, "maintainers", username="nobody").text
    )
