import json
import re
import runpy

import pytest
from django.core.management import CommandError

from config.settings import sign_in
from operations import doctor
from tests.support import commands
from tests.support.site import ROOT


def findings():
    return " ".join(f"{each.level}: {each.text}" for name, each in doctor.examine() if name == "slack")


def test_the_manifest_is_the_one_in_the_docs_or_names_the_public_url(settings):
    [documented] = re.findall(r"```json\n(.*?)```", (ROOT / "docs/slack.md").read_text(), re.DOTALL)
    assert json.loads(commands.run("slack", "manifest")) == json.loads(documented)

    settings.SECONDKEY_BASE_URL = "https://keys.example.com"

    assert json.loads(commands.run("slack", "manifest"))["settings"] == {
        "interactivity": {"is_enabled": True, "request_url": "https://keys.example.com/slack/interactions"},
        "socket_mode_enabled": False,
    }


def test_the_doctor_names_what_is_missing(slack, settings, colleague, apply, propose):
    settings.SECONDKEY_SLACK_APP_TOKEN = "xapp-stand-in"
    del slack.members["colin"]
    assert findings() == "warning: colin gets no messages. The Slack workspace has no such member."
    slack.join("colin")
    assert findings().startswith("ok: ")

    apply({"slack_channels": [{"name": "#nowhere", "roles": ["reviewers"]}]})
    propose()
    assert "#nowhere could not be sent yet: channel_not_found. Invite the app" in findings()

    slack.scopes.remove("users:read.email")
    settings.SECONDKEY_SLACK_APP_TOKEN = "xapp-old"
    assert "FAILED: The bot token lacks the scope users:read.email." in findings()
    assert "FAILED: Slack did not accept SECONDKEY_SLACK_APP_TOKEN: invalid_auth" in findings()


@pytest.mark.parametrize(
    ("requires_mfa", "given", "expected"), [(False, "", True), (True, "", False), (True, "true", True)]
)
def test_votes_are_off_by_default_where_a_second_factor_is_required(
    monkeypatch, requires_mfa, given, expected
):
    monkeypatch.setattr(sign_in, "SECONDKEY_REQUIRE_MFA", requires_mfa)
    monkeypatch.setenv("SECONDKEY_SLACK_VOTES", given)

    assert runpy.run_path(ROOT / "config/settings/slack.py")["SECONDKEY_SLACK_VOTES"] is expected


@pytest.mark.parametrize(
    ("entry", "said"),
    [({"name": "finance", "roles": ["reviewers"]}, "#its-name"), ({"name": "#finance"}, "at least one")],
)
def test_a_channel_that_could_get_nothing_is_refused(apply, entry, said):
    with pytest.raises(CommandError, match=said):
        apply({"slack_channels": [entry]})
