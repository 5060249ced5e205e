"""A real server, over both transports."""

import sqlite3
from contextlib import closing

import psycopg

from tests.slack.stand_in import APP_TOKEN, signed
from tests.support.api import http
from tests.support.waiting import until


def connect(site):
    if site.database:
        return closing(psycopg.connect(site.environment["DATABASE_URL"]))
    return closing(sqlite3.connect(site.folder / "home/secondkey.sqlite3", timeout=30))


def test_clicks_are_acknowledged_while_the_review_is_locked_and_outlive_the_server(
    new_site, backend, workspace
):
    slack, policy = workspace, {"default": {"approvers": {"reviewers": 2}}}
    site = new_site(backend, **slack.variables, SECONDKEY_SLACK_APP_TOKEN=APP_TOKEN)
    agent = site.populate(policy=policy).start()["support-bot"]
    review = agent.propose()

    with connect(site) as database:
        sent = "SELECT count(*) FROM slack_app_post WHERE due_at IS NULL"
        until(lambda: database.execute(sent).fetchone() == (2,))
        database.execute("SELECT 1 FROM reviews_review FOR UPDATE" if site.database else "BEGIN IMMEDIATE")
        ritas, colins = (slack.click(name, slack.sent_to(name)[0], "approve") for name in ("rita", "colin"))
        body, headers = signed(ritas)
        # As Slack does, this gives up after three seconds.
        assert (
            http().post(f"{site.url}/slack/interactions", content=body, headers=headers, timeout=3).is_success
        )
        slack.over_the_socket(colins)
        slack.over_the_socket(colins, attempt=1)
        site.kill("web")
    site.serve()

    until(lambda: all("Approved by" in each.words for each in slack.messages))
    assert agent.events(review) == ["review.created", "review.voted", "review.approved"]

    agent.propose("refund", {"amount": 5})
    until(lambda: len(slack.messages) == 4)
    slack.renew_the_socket()
    slack.over_the_socket(slack.click("rita", slack.sent_to("rita")[1], "edit"))
    mistyped = slack.submission("rita", until(lambda: slack.views)[0], {"amount": "lots"})
    assert slack.over_the_socket(mistyped)["payload"]["response_action"] == "errors"


def test_slack_sdk_is_not_loaded_where_slack_is_off(new_site):
    code = "import sys, config.asgi, config.urls; print('slack_sdk' in sys.modules)"

    assert new_site().run("shell", "-v0", "-c", code).stdout.strip() == "False"
