"""People and agents for in-process tests, each with a key."""

from accounts import keys
from accounts.models import Agent, Role, User
from audit.actors import SYSTEM
from tests.support.api import Caller


def person(username, *roles, admin=False, **fields):
    account = User.objects.create_user(username, f"{username}@example.com", is_superuser=admin, **fields)
    account.groups.set(Role.objects.get_or_create(name=name)[0] for name in roles)
    return Caller(keys.issue(account, actor=SYSTEM), account=account)


def agent(name, **fields):
    account = Agent.objects.create(name=name, **fields)
    return Caller(keys.issue(account, actor=SYSTEM), account=account)
