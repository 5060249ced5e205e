import pytest
from django.core.management import CommandError

from accounts.models import Agent, Role, User
from audit.models import Event

FILE = """\
roles: [finance]
users:
  - {username: fin1, name: Zoë, email: fin1@example.com, roles: [finance, reviewers]}
  - {username: 007, admin: true}
agents:
  - {name: support-bot, owner: fin1}
"""


def test_apply_prints_what_it_changed_and_can_be_repeated(apply):
    assert apply(FILE).splitlines() == [
        "created role finance",
        "created person fin1",
        "created person 007",
        "created agent support-bot",
    ]
    assert apply(FILE) == "Nothing to change.\n"
    assert User.objects.get(username="007").is_superuser
    assert not User.objects.get(username="007").has_usable_password()


def test_apply_changes_only_what_the_file_names_and_records_it(apply):
    apply(FILE)

    assert apply("users: [{username: fin1, roles: [reviewers]}]") == "changed person fin1: roles\n"

    assert User.objects.get(username="fin1").email == "fin1@example.com"
    assert Agent.objects.exists()
    assert Event.objects.last().data == {
        "was": {"roles": ["finance", "reviewers"]},
        "now": {"roles": ["reviewers"]},
    }


def test_a_dry_run_changes_nothing(apply):
    assert "created agent support-bot" in apply(FILE, "--dry-run")
    assert not User.objects.exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(apply, encoding):
    apply(FILE)

    assert apply(FILE.replace("\n", "\r\n").encode(encoding)) == "Nothing to change.\n"


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("agents:", "Agents:", 'Agents: Unknown key. Did you mean "agents"?'),
        ("email:", "emial:", 'users[0].emial: Unknown key. Did you mean "email"?'),
        ("[finance, r", "[finanse, r", 'users[0].roles: There is no role "finanse". Did you mean "finance"?'),
        ("owner: fin1", "owner: fin2", 'agents[0].owner: There is no person "fin2"'),
        ("fin1@example.com", "fin1", "users[0].email: Enter a valid email"),
        ("admin: true", "admin: no", "users[1].admin: Expected true or false"),
        ("007", "fin1", 'users[1].username: "fin1" is listed twice'),
        ("007", "FIN1", "other letter case"),
        ("[finance]", "[finance", "Not valid YAML"),
    ],
)
def test_a_fault_is_named_with_its_place_and_nothing_is_saved(apply, old, new, complaint):
    with pytest.raises(CommandError) as refusal:
        apply(FILE.replace(old, new))

    assert complaint in str(refusal.value)
    assert not User.objects.exists()
    assert not Role.objects.filter(name="finance").exists()


def test_apply_warns_when_nobody_could_decide(apply):
    assert '"reviewers", but 0 active' in apply("agents: [{name: bot}]")


def test_commenting_out_the_last_role_removes_it(apply):
    apply(FILE)

    apply("users:\n  - username: fin1\n    roles:\n      # - reviewers\n")

    assert User.objects.get(username="fin1").roles == []


def test_apply_will_not_remove_the_last_administrator(apply):
    apply(FILE)

    with pytest.raises(CommandError, match="no administrator"):
        apply("users: [{username: 007, admin: false}]")
