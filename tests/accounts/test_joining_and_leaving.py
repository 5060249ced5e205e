import re

import pytest
from django.core.management import CommandError
from django.test import Client

from accounts.models import Key, User
from tests.marketplace.building import submit
from tests.support import commands
from tests.support.pages import hidden_fields, words

PASSWORD = "a long test password"
TWICE = {"new_password1": PASSWORD, "new_password2": PASSWORD}


def set_active(apply, is_active):
    return apply({"users": [{"username": "rita", "active": is_active}]})


def sign_in(name, password=PASSWORD):
    return Client().post("/admin/login/", {"username": name, "password": password})


@pytest.fixture
def rita(reviewer):
    reviewer.account.set_password(PASSWORD)
    reviewer.account.save()
    return reviewer


def test_a_new_person_gets_their_link_by_email(administrator, background, mailoutbox):
    person = {"username": "asa", "email": "asa@example.com", "is_active": "on"}
    page = administrator.browser.post("/admin/accounts/user/add/", person)
    background()

    [mail] = mailoutbox
    assert "on its way to asa@example.com" in words(page)
    assert (mail.to, mail.subject) == (["asa@example.com"], "You are invited to Secondkey")
    browser = Client()
    browser.post(browser.get(re.search(r"http\S+", mail.body)[0]).url, TWICE)
    assert User.objects.get(username="asa").check_password(PASSWORD)


@pytest.mark.parametrize("name", ["Rita", " RITA@example.com "])
def test_a_person_signs_in_by_username_or_address_in_any_case(rita, name):
    assert sign_in(name).status_code == 302


def test_an_address_that_two_people_share_signs_in_neither(rita):
    User.objects.create_user("twin", "rita@example.com", PASSWORD)

    assert sign_in("rita@example.com").status_code == 200


def test_the_address_shares_the_usernames_lockout(rita, settings):
    settings.AXES_FAILURE_LIMIT = 2
    sign_in("rita", "wrong")
    sign_in("rita@example.com", "wrong")

    assert [sign_in(name).status_code for name in ("RITA", "rita@example.com")] == [429, 429]


def test_reactivating_someone_does_not_revive_their_session(rita, apply):
    browser = rita.browser
    set_active(apply, False)
    set_active(apply, True)

    assert browser.get("/admin/").status_code == 302
    browser.post("/admin/login/", {"username": "rita", "password": PASSWORD})
    assert browser.get("/admin/").status_code == 200


def test_a_leavers_open_link_sets_no_password_then_or_later(reviewer, apply):
    browser, link = Client(), commands.run("invite", "rita").strip()
    form = browser.get(link).url
    set_active(apply, False)

    assert "ended by an administrator" in browser.post(form, TWICE).text
    with pytest.raises(CommandError, match="deactivated"):
        commands.run("invite", "rita")
    set_active(apply, True)
    assert "ended by an administrator" in browser.get(link).text
    assert not User.objects.get(username="rita").has_usable_password()


def test_deactivating_someone_lists_what_they_own(reviewer, administrator, apply):
    flow = {"name": "payouts", "owner": "rita", "definition": {"steps": [{"id": "a", "type": "approval"}]}}
    apply({"agents": [{"name": "till-bot", "owner": "rita"}], "workflows": [flow]})
    reviewer.post("grants", agent="till-bot", tool="refund", run_id="r1").expect(201)
    submit(reviewer)
    address = f"/admin/accounts/user/{reviewer.account.pk}/change/"

    page = administrator.browser.post(address, {"username": "rita"}, follow=True)

    for owned in (
        "Agent till-bot",
        "Workflow payouts",
        "Auto-approval refund for till-bot",
        "Listing helper",
    ):
        assert owned in words(page)
    assert "still has: agent till-bot" in apply({})


@pytest.mark.parametrize("address", ["/account/keys/", "/admin/accounts/key/add/"])
def test_reloading_the_page_of_a_new_key_makes_no_second_one(administrator, agent, address):
    browser, before = administrator.browser, Key.objects.count()
    form = hidden_fields(browser.get(address)) | {"agent": agent.account.pk}

    assert "Copy the key now" in browser.post(address, form).text
    assert "cannot be shown again" in browser.post(address, form, follow=True).text
    assert Key.objects.count() == before + 1


def test_a_form_sent_after_the_session_ended_can_be_sent_again(submitter):
    browser, origin = Client(enforce_csrf_checks=True), {"Origin": "http://testserver"}
    typed = {"name": "Å <b>", "slug": "a", "description": "One\r\nTwo", "manifest": "tools: [refund]"}
    token = {"csrfmiddlewaretoken": hidden_fields(browser.get("/admin/login/"))["csrfmiddlewaretoken"]}

    ended = browser.post("/marketplace/submit/", typed | token, headers=origin)
    assert "Your session had ended" in ended.text
    browser.force_login(submitter.account)
    browser.cookies["csrftoken"] = "a" * 32  # Signing in changes it.
    stale = browser.post("/marketplace/submit/", hidden_fields(ended), headers=origin)
    browser.post("/marketplace/submit/", hidden_fields(stale), headers=origin)

    [made] = submitter.read("marketplace/submissions")["results"]
    assert (made["name"], made["description"]) == ("Å <b>", "One\nTwo")
    foreign = browser.post("/marketplace/submit/", typed | token, headers={"Origin": "https://example.org"})
    assert (foreign.status_code, "Send it again" in foreign.text) == (403, False)


def test_people_are_found_in_any_letter_case(administrator):
    User.objects.create_user("aberg", name="Åsa Berg")

    assert "aberg" in administrator.browser.get("/admin/accounts/user/", {"q": "åsa"}).text
