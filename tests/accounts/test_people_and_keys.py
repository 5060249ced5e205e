import re
from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.test import Client
from django.utils import timezone

from accounts import invitations, people
from accounts.models import Key, Role, User
from audit.actors import SYSTEM
from audit.models import Event
from tests.support import commands
from tests.support.api import Caller

PASSWORD = "a long test password"


def key_on(page):
    return Caller(re.search(r"skey_[0-9a-f]{48}", page.text)[0])


def set_password(link):
    client = Client()
    form_url = client.get(link).url
    return client.post(form_url, {"new_password1": PASSWORD, "new_password2": PASSWORD}, follow=True)


def test_the_key_command_prints_only_a_working_key_that_is_not_stored(agent):
    printed = commands.run("key", "--agent", "support-bot")

    assert Caller(printed.removesuffix("\n")).propose()["agent"] == "support-bot"
    assert printed[12:-1] not in str(list(Key.objects.values())) + str(list(Event.objects.values()))


def test_the_key_command_suggests_the_name_that_was_meant(agent):
    with pytest.raises(CommandError, match='Did you mean "support-bot"'):
        commands.run("key", "--agent", "suport-bot")


def test_an_invitation_sets_a_password_once(reviewer, client):
    link = commands.run("invite", "rita").strip()

    assert set_password(link).request["PATH_INFO"] == "/admin/"
    assert client.post("/admin/login/", {"username": "rita", "password": PASSWORD}).url == "/admin/"
    assert "has been used" in Client().get(link).text


def test_the_first_run_link_makes_one_administrator_who_also_reviews(db, client):
    link = invitations.first_run_link()
    form = {"username": "ada", "password1": PASSWORD, "password2": PASSWORD}

    assert client.post(link[:-3] + "xx/", form).status_code == 410
    assert "Get your first approval" in client.post(link, form, follow=True).text
    assert Client().post(link, form | {"username": "eve"}).status_code == 410
    assert [(user.username, user.is_superuser, user.roles) for user in User.objects.all()] == [
        ("ada", True, ["reviewers"])
    ]


def test_anyone_can_make_and_revoke_a_key_of_their_own_only(owner, reviewer):
    made = key_on(owner.browser.post("/account/keys/", {"label": "laptop"}))
    revoke = f"/account/keys/{Key.objects.get(label='laptop').pk}/revoke/"

    assert reviewer.browser.post(revoke).status_code == 404
    assert made.pending() == []
    owner.browser.post(revoke)
    assert made.request("GET", "reviews").expect(401)["code"] == "revoked_key"


def test_an_administrator_adds_an_agent_gets_its_key_and_revokes_it(administrator):
    browser = administrator.browser
    first = key_on(browser.post("/admin/accounts/agent/add/", {"name": "bot", "is_active": "on"}))
    key = Key.objects.get(agent__name="bot")
    second = key_on(browser.post("/admin/accounts/key/add/", {"agent": key.agent_id}))

    browser.post("/admin/accounts/key/", {"action": "revoke", "_selected_action": key.pk})

    assert first.request("GET", "reviews").status_code == 401
    assert second.propose()["agent"] == "bot"


def test_an_administrator_adds_a_person_with_a_role_and_gets_their_link(administrator):
    browser = administrator.browser
    browser.post("/admin/accounts/role/add/", {"name": "finance"})
    form = {"username": "fin", "is_active": "on", "groups": Role.objects.get(name="finance").pk}

    page = browser.post("/admin/accounts/user/add/", form)

    link = re.search(r"http://\S+/invitation/[\w/-]+", page.text)[0]
    assert "finance" in set_password(link).text
    created = Event.objects.get(type="person.created")
    assert (created.actor_name, created.data["now"]["roles"]) == ("ada", ["finance"])


def test_the_last_administrator_cannot_lock_everyone_out(administrator):
    url = f"/admin/accounts/user/{administrator.account.pk}/change/"

    page = administrator.browser.post(url, {"username": "ada", "is_active": "on"})

    assert "last administrator" in page.text
    assert User.objects.get().is_superuser


def test_a_person_changes_their_password(owner, client):
    owner.account.set_password("the old password")
    owner.account.save()
    form = {"old_password": "the old password", "new_password1": PASSWORD, "new_password2": PASSWORD}

    owner.browser.post("/account/password/", form)

    assert client.post("/admin/login/", {"username": "olive", "password": PASSWORD}).status_code == 302


def test_saving_a_stale_person_brings_no_rights_back(administrator, apply):
    stale = User.objects.get(username="ada")
    apply(
        {"users": [{"username": "ada", "admin": False, "active": False}, {"username": "al", "admin": True}]}
    )

    people.set_away(stale, timezone.now() + timedelta(days=1), None, actor=SYSTEM)

    assert User.objects.values_list("is_superuser", "is_active").get(username="ada") == (False, False)
    assert list(Event.objects.about(stale).last().data["now"]) == ["away_until"]


def test_djangos_own_commands_for_people_are_on_the_record(db, monkeypatch):
    monkeypatch.setattr("getpass.getpass", lambda prompt="": "a long new password")

    commands.run("createsuperuser", "--noinput", "--username", "root", "--email", "root@example.com")
    commands.run("changepassword", "root")

    root = User.objects.get(username="root")
    assert root.check_password("a long new password")
    assert [event.type for event in Event.objects.about(root)] == ["person.created", "person.password_set"]


def test_the_admin_refuses_an_outside_submitter_as_deputy(administrator, reviewer):
    outsider = User.objects.create_user("eve", is_outsider=True)
    form = {"username": "rita", "is_active": "on", "deputy": outsider.pk}

    page = administrator.browser.post(f"/admin/accounts/user/{reviewer.account.pk}/change/", form)

    assert "Name another active person" in page.text
