import re
import time

import pytest
from allauth.mfa.totp.internal.auth import hotp_value
from django.test import Client

from accounts.models import Role
from tests.support import commands
from tests.support.api import Caller

PASSWORD = "a long test password"


@pytest.fixture
def rita(reviewer):
    reviewer.account.set_password(PASSWORD)
    reviewer.account.save()
    return reviewer


def sign_in(password=PASSWORD, username="rita"):
    browser = Client()
    return browser, browser.post("/admin/login/", {"username": username, "password": password})


def is_in(browser):
    return browser.get("/admin/").status_code == 200


def set_password(link, password):
    browser = Client()
    browser.post(browser.get(link).url, {"new_password1": password, "new_password2": password})
    return browser


def code(secret):
    return f"{hotp_value(secret, int(time.time()) // 30):06}"


@pytest.fixture
def secret(rita, clock, django_capture_on_commit_callbacks):
    browser, _ = sign_in()
    page = browser.post(
        "/account/confirm/?next=/account/second-factor/totp/activate/", {"password": PASSWORD}, follow=True
    )
    secret = re.search(r'id="authenticator_secret" value="(\w+)"', page.text)[1]
    with django_capture_on_commit_callbacks(execute=True):
        assert (
            browser.post("/account/second-factor/totp/activate/", {"code": code(secret)}).status_code == 302
        )
    clock.advance(minutes=2)
    return secret


@pytest.mark.parametrize("way_back", ["time", "administrator", "reset"])
def test_failed_sign_ins_lock_a_name_and_not_its_keys_or_other_people(
    rita, colleague, administrator, clock, way_back
):
    colleague.account.password = rita.account.password
    colleague.account.save()
    assert [sign_in("wrong")[1].status_code for _ in range(10)] == [200] * 9 + [429]
    browser, page = sign_in()
    assert (is_in(browser), "locked for 15 minutes" in page.text) == (False, True)
    assert (is_in(sign_in(username="colin")[0]), rita.pending()) == (True, [])

    if way_back == "time":
        clock.advance(minutes=16)
    elif way_back == "reset":
        set_password(commands.run("invite", "rita").strip(), PASSWORD)
    else:
        administrator.browser.post(
            "/admin/accounts/user/", {"action": "unlock", "_selected_action": rita.account.pk}
        )

    assert is_in(sign_in()[0])


def test_a_reset_link_works_once_and_the_form_tells_nobody_who_exists(rita, background, mailoutbox):
    pages = [
        Client().post("/account/forgotten/", {"name": name})
        for name in ("RITA@example.com", "rita", "nobody")
    ]
    background()
    assert ({"a link is on its way" in page.text for page in pages}, len(mailoutbox)) == ({True}, 1)
    link = re.search(r"http://\S+", mailoutbox[0].body)[0]

    assert is_in(set_password(link, "another long password"))

    assert "has been used" in Client().get(link).text
    assert not is_in(sign_in()[0])


def test_a_second_factor_is_asked_for_and_a_code_works_once(secret):
    browser, page = sign_in()
    assert (page.url, is_in(browser)) == ("/account/second-factor/authenticate/", False)

    browser, thief = sign_in()[0], sign_in()[0]
    browser.post(page.url, {"code": "000000"})
    browser.post(page.url, {"code": code(secret)})
    thief.post(page.url, {"code": code(secret)})

    assert (is_in(browser), is_in(thief)) == (True, False)


def test_a_reset_link_is_no_way_around_it_but_an_administrator_can_remove_it(secret, rita, administrator):
    assert not is_in(set_password(commands.run("invite", "rita").strip(), PASSWORD))

    action = {"action": "remove_second_factor", "_selected_action": rita.account.pk}
    administrator.browser.post("/admin/accounts/user/", action)

    assert is_in(sign_in()[0])
    trail = commands.run("audit", "export")
    assert all(f"person.second_factor_{change}" in trail for change in ("added", "removed"))


@pytest.mark.parametrize("has_a_role", [True, False])
def test_it_can_be_required(rita, agent, settings, has_a_role):
    if not has_a_role:
        Role.objects.get(name="reviewers").user_set.clear()
    settings.SECONDKEY_REQUIRE_MFA = True
    review, browser = agent.propose(), sign_in()[0]

    reply = browser.post(
        f"/admin/reviews/review/{review['id']}/",
        {"decision": "approve", "payload_hash": review["payload_hash"]},
    )

    assert (reply.url, agent.get(review)["state"]) == ("/account/second-factor/totp/activate/", "pending")
    assert browser.get(reply.url, follow=True).status_code == 200


def test_a_key_expires_and_its_last_use_is_shown(agent, administrator, clock):
    brief = Caller(
        commands.run("key", "--agent", "support-bot", "--expires", "2d", "--label", "brief").strip()
    )

    def row():
        return administrator.browser.get("/admin/accounts/key/?q=brief").text.partition("<tbody")[2]

    assert "Never" in row()
    brief.propose()
    assert ("Never" in row(), "Expires" in row()) == (False, True)
    clock.advance(days=2, seconds=1)
    assert brief.request("GET", "reviews").expect(401)["code"] == "expired_key"


def test_a_key_past_its_pace_is_refused_and_others_are_not(agent, reviewer, settings, monkeypatch):
    settings.SECONDKEY_MAX_REQUESTS_A_SECOND = 3
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now)

    *served, refused = [agent.request("GET", "reviews") for _ in range(4)]

    assert [reply.status_code for reply in served] == [200] * 3
    assert (
        "SECONDKEY_MAX_REQUESTS_A_SECOND" in refused.expect(429)["detail"],
        refused.headers["Retry-After"],
    ) == (True, "1")
    assert reviewer.pending() == []
