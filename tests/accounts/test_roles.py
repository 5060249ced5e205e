import pytest
from django.contrib.auth.models import Group
from django.core.management import CommandError

from accounts import roles
from accounts.models import Role
from tests.support import cast
from tests.support.pages import words

ROLES = "/admin/accounts/role/"
RULE = {"name": "big", "tools": ["refund"], "effect": "review", "approvers": {"finance": 1}}


def page_of(name):
    return f"{ROLES}{Role.objects.get(name=name).pk}/change/"


@pytest.fixture
def rename(administrator):
    return lambda old, new: administrator.browser.post(page_of(old), {"name": new})


@pytest.fixture
def fiona(db):
    return cast.person("fiona", "finance")


def test_open_reviews_and_the_policy_keep_their_approvers_through_a_renaming(rules, agent, fiona, rename):
    rules(RULE)
    before = agent.propose()

    assert rename("finance", "treasury").status_code == 302

    after = agent.propose(arguments={"amount": 7})
    assert agent.get(before)["approvers"] == after["approvers"] == {"treasury": 1}
    assert [fiona.approve(each)["state"] for each in (before, after)] == ["approved", "approved"]


def test_a_review_escalates_to_a_role_that_was_renamed_meanwhile(rules, agent, fiona, rename, clock):
    escalating = {"timeout": "1h", "on_timeout": "escalate", "escalate_to": {"finance": 1, "reviewers": 1}}
    rules(RULE | escalating)
    review = agent.propose()
    rename("finance", "treasury")
    rules(RULE | escalating | {"reason": "Judged again."})

    clock.advance(minutes=61)

    assert agent.get(review)["approvers"] == {"treasury": 1, "reviewers": 1}


def test_an_open_run_reaches_a_step_that_names_the_former_name(play, reviewer, fiona, rename):
    run = play({"id": "a", "type": "approval"}, {"id": "b", "type": "approval", "approver_role": "finance"})
    rename("finance", "treasury")

    reviewer.approve(run.review("a")).expect(200)
    fiona.approve(run.review("b", fiona)).expect(200)

    assert run()["state"] == "completed"


def test_a_file_with_the_former_name_changes_nothing(apply, administrator, rename):
    step = {"id": "a", "type": "approval", "approver_role": "finance"}
    content = {
        "roles": ["finance"],
        "users": [{"username": "fiona", "roles": ["finance"]}],
        "policy": {"rules": [RULE]},
        "receivers": [{"name": "c", "channel": "slack", "url": "https://example.com/", "roles": ["finance"]}],
        "workflows": [{"name": "flow", "definition": {"steps": [step]}}],
    }
    apply(content)
    unchanged = apply(content)
    rename("finance", "treasury")

    assert apply(content) == unchanged
    assert not Role.objects.filter(name="finance").exists()
    assert roles.named_in_any_case("FINANCE").name == "treasury"


def test_a_name_is_taken_in_any_letter_case_and_a_former_one_stays_taken(apply, administrator, rename):
    apply({"roles": ["finance", "Ärzte"]})

    def add(name):
        return words(administrator.browser.post(f"{ROLES}add/", {"name": name}))

    assert 'There is a role "finance" already' in add("Finance")
    assert 'There is a role "Ärzte" already' in add("ärzte")
    with pytest.raises(CommandError, match="already"):
        apply({"roles": ["FINANCE"]})
    rename("finance", "treasury")
    assert 'still stands for the role "treasury"' in add("Finance")
    assert rename("treasury", "finance").status_code == 302


def test_roles_that_differed_only_in_case_before_still_work_and_can_be_told_apart(apply, rename):
    Group.objects.bulk_create([Group(name="finance"), Group(name="Finance")])

    apply({"roles": ["finance", "Finance"]})

    assert [rename("Finance", name).status_code for name in ("Finance", "controllers")] == [302, 302]
    assert (roles.named("finance").name, roles.named("Finance").name) == ("finance", "controllers")


def test_a_built_in_role_keeps_its_name(rename):
    rename("reviewers", "others")

    assert not Role.objects.filter(name="others").exists()
