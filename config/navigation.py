"""The admin's menus."""

from typing import Any

from django.urls import reverse

from accounts.callers import SignedInRequest
from accounts.models import User
from gateway.models import servers
from marketplace.access import may_look
from marketplace.models import Listing, Report
from reviews.pages import inbox
from slack_app import api as slack
from workflows import access
from workflows.models import Run
from workflows.states import RunState

ADMINISTRATION = {
    "Control": [
        ("Insights", "monitoring", "dashboard"),
        ("Policy", "policy", "admin:reviews_policyversion_changelist"),
        ("Rollout", "visibility", "rollout"),
        ("Suggestions", "lightbulb", "suggestions"),
        ("Stop switch", "front_hand", "admin:reviews_stop_changelist"),
    ],
    "Set up": [
        ("Agents", "smart_toy", "admin:accounts_agent_changelist"),
        ("Tools", "build", "admin:tools_tool_changelist"),
        ("MCP servers", "hub", "admin:gateway_mcpserver_changelist"),
        ("People", "person", "admin:accounts_user_changelist"),
        ("Roles", "groups", "admin:accounts_role_changelist"),
        ("Chats and webhooks", "webhook", "admin:notifications_receiver_changelist"),
        ("All keys", "vpn_key", "admin:accounts_key_changelist"),
    ],
    "Records": [
        ("Audit trail", "history", "admin:audit_event_changelist"),
        ("Exports", "download", "exports"),
        ("Outbox", "outbox", "admin:notifications_delivery_changelist"),
    ],
}
SLACK = [
    ("Channels", "tag", "admin:slack_app_slackchannel_changelist"),
    ("Accounts", "link", "admin:slack_app_slackaccount_changelist"),
]
AUDITING = [
    ("Reviews", "inbox", "admin:reviews_review_changelist"),
    ("Runs", "play_circle", "admin:workflows_run_changelist"),
    ("Workflows", "account_tree", "admin:workflows_workflow_changelist"),
    ("Audit trail", "history", "admin:audit_event_changelist"),
    ("Exports", "download", "exports"),
]


def sidebar(request: SignedInRequest) -> list[dict[str, Any]]:
    person = request.user
    if person.is_auditor:
        return [{"items": [_item(*item) for item in AUDITING]}]
    if person.is_staff:
        in_inbox = request.path == reverse("admin:index") or request.path.startswith("/admin/reviews/review/")
        home = _item("Inbox", "inbox", "admin:index") | {"active": in_inbox, "badge_variant": "primary"}
        home["badge"] = inbox.size(request)
    elif person.is_outsider:
        home = _item("My listings", "inventory_2", "marketplace:my-listings")
    else:
        home = _item("My requests", "inbox", "my-requests")
    groups: list[dict[str, Any]] = [{"items": [home, _item("My keys", "key", "my-keys")]}]
    if any(server.admits(person) for server in servers().values()):
        groups[0]["items"].append(_item("My connections", "cable", "my-connections"))
    if person.is_staff and (person.is_superuser or access.named_on(person).exists()):
        runs = _item("Runs", "play_circle", "admin:workflows_run_changelist") | {"badge_variant": "warning"}
        runs["badge"] = (
            Run.objects.visible_to(person).filter(state=RunState.BLOCKED, parent_step=None).count()
        )
        definitions = _item("Workflows", "account_tree", "admin:workflows_workflow_changelist")
        groups.append({"title": "Automation", "separator": True, "items": [runs, definitions]})
    groups.append({"title": "Marketplace", "separator": True, "items": _marketplace(person)})
    if person.is_superuser:
        groups += [
            {"title": title, "separator": True, "items": [_item(*item) for item in items]}
            for title, items in (ADMINISTRATION | ({"Slack": SLACK} if slack.is_on() else {})).items()
        ]
    return groups


def _marketplace(person: User) -> list[dict[str, Any]]:
    items = [_item("Catalogue", "storefront", "marketplace:catalogue") | {"active": False}]
    if may_look(person):
        reports = Report.objects.filter(closed_at=None).exclude(
            listing__in=Listing.objects.maintained_by(person)
        )
        items += [
            _item("Submissions", "fact_check", "admin:marketplace_submission_changelist"),
            _item("Listings", "inventory_2", "admin:marketplace_listing_changelist")
            | {"badge": reports.count(), "badge_variant": "warning"},
        ]
    if person.is_superuser:
        items.append(_item("Installed", "download", "admin:marketplace_installation_changelist"))
    return items


def account(request: SignedInRequest) -> list[dict[str, str]]:
    for_members = [
        {"title": "My requests", "link": reverse("my-requests")},
        {"title": "Notices", "link": reverse("notices")},
        *([{"title": "Slack", "link": reverse("my-slack")}] if slack.is_on() else []),
        {"title": "Away and deputy", "link": reverse("away")},
    ]
    person = request.user
    return [
        *([] if person.is_anonymous or person.is_outsider or person.is_auditor else for_members),
        {"title": "Change password", "link": reverse("change-password")},
        {"title": "Second factor", "link": reverse("mfa_index")},
        {"title": "API reference", "link": reverse("api-docs")},
    ]


def _item(title: str, icon: str, view: str) -> dict[str, Any]:
    return {"title": title, "icon": icon, "link": reverse(view)}
