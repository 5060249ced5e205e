from accounts.models import User
from audit.models import Event
from tests.slack.stand_in import Surface
from tests.support import cast, pages


def test_slack_is_asked_at_each_click_who_the_member_is(slack, propose, press, agent):
    review, message = propose(), Surface(slack.sent_to("rita")[0])
    refusals = [
        ({"is_restricted": True}, "guest"),
        ({"is_ultra_restricted": True}, "guest"),
        ({"is_bot": True}, "bot"),
        ({"is_stranger": True}, "another workspace"),
        ({"team_id": "T0THEIRS"}, "another workspace"),
        ({"deleted": True}, "deactivated"),
        ({"is_email_confirmed": False}, "no verified email"),
        ({"profile": {"email": "someone@example.com"}}, "No active person"),
    ]

    for change, _ in refusals:
        slack.join("rita", **change)
        press("rita", "approve", message)

    assert agent.get(review)["state"] == "pending"
    for (change, said), told in zip(refusals, slack.told("rita"), strict=True):
        assert said in told, change


def test_only_one_active_insider_with_the_role_who_did_not_ask_can_vote(
    slack, channel, colleague, propose, press, agent
):
    for name in ("olive", "sue", "twin", "gone"):
        slack.join(name)
    cast.person("sue", is_outsider=True)
    cast.person("gone", "reviewers", is_active=False)
    cast.person("twin", "reviewers")
    User.objects.create_user("twin2", "TWIN@example.com")
    channel(show_details=True)
    review = propose(on_behalf_of="colin")
    refusals = {
        "olive": "role",
        "colin": "your behalf",
        "sue": "No active",
        "gone": "No active",
        "twin": "Several",
    }

    for name, said in refusals.items():
        press(name, "approve", slack.sent_to("#finance")[0])
        assert said in slack.told(name)[0]
        assert slack.sent_to(name) == []
    press("rita", "approve", team={"id": "T0THEIRS"}, user={"id": "URITA", "team_id": "T0THEIRS"})

    assert agent.get(review)["state"] == "pending"


def test_a_person_sees_their_link_undoes_it_and_allows_it_again(
    slack, propose, press, reviewer, agent, background
):
    review, browser = propose(), reviewer.browser
    before = Surface(message := slack.sent_to("rita")[0])
    assert "The member URITA has your address" in pages.words(browser.get("/account/slack/"))

    browser.post("/account/slack/", {"undo": ""})
    press("rita", "approve", before)
    propose()

    assert agent.get(review)["state"] == "pending"
    assert "was undone" in slack.told("rita")[0]
    assert slack.messages == [message]
    assert "A-1" not in str(message)

    browser.post("/account/slack/", {"link": ""})
    background()
    press("rita", "approve", message)
    assert agent.get(review)["state"] == "approved"
    recorded = Event.objects.filter(type__startswith="person.slack_").order_by("pk")
    assert [each.type.removeprefix("person.slack_") for each in recorded] == [
        "linked",
        "unlinked",
        "allowed",
        "linked",
    ]


def test_a_person_can_do_without_direct_messages(slack, channel, propose, press, reviewer, agent):
    channel(show_details=True)
    reviewer.browser.post("/account/slack/", {})

    review = propose()

    [post] = slack.messages
    press("rita", "approve", post)
    assert agent.get(review)["state"] == "approved"


def test_only_an_administrator_manages_channels_and_other_peoples_links(
    slack, propose, reviewer, administrator
):
    propose()
    accounts, channels = "/admin/slack_app/slackaccount/", "/admin/slack_app/slackchannel/"
    assert [reviewer.browser.get(each).status_code for each in (accounts, channels)] == [403, 403]
    browser = administrator.browser
    listed = browser.get(accounts)
    assert "Linked to URITA" in listed.text

    browser.post(
        accounts, {"action": "undo_link", "_selected_action": listed.context["cl"].result_list[0].pk}
    )
    browser.post(
        f"{channels}add/", {"name": "#finance", "roles": reviewer.account.groups.get().pk, "is_active": "on"}
    )

    assert "Your link to Slack is undone" in reviewer.browser.get("/account/slack/").text
    assert "#finance" in browser.get(channels).text
    assert Event.objects.filter(type="slack_channel.created").exists()


def test_someone_who_loses_the_role_loses_the_details(slack, propose, apply, colleague, background):
    propose()

    apply({"users": [{"username": "rita", "roles": []}]})
    background()

    assert "A-1" not in str(slack.sent_to("rita"))
    assert "A-1" in slack.sent_to("colin")[0].words
