"""A person signs in from a client. The browser tests do the same with the official clients."""

import base64
import hashlib
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from django.test import Client

from core.errors import Problem
from core.links import base_url
from gateway import access
from tests.support import commands
from tests.support.api import Caller
from tests.support.mcp_server import McpStandIn

VERIFIER = "v" * 43
CHALLENGE = base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest()).decode().rstrip("=")
CALLBACK = "http://127.0.0.1:5000/callback"


def register(**details):
    details = {"client_name": "<b>Editor</b>", "redirect_uris": [CALLBACK]} | details
    return Client().post("/oauth/register", details, content_type="application/json")


class App:
    def __init__(self, **details):
        self.id = register(**details).json()["client_id"]

    def url(self, **changes):
        asked = {
            "client_id": self.id,
            "response_type": "code",
            "redirect_uri": CALLBACK,
            "state": "a b&c",
            "code_challenge": CHALLENGE,
            "code_challenge_method": "S256",
            "resource": f"{base_url()}/mcp/files",
        }
        return "/oauth/authorize?" + urlencode({k: v for k, v in (asked | changes).items() if v})

    def ask(self, person, button="allow", **changes):
        back = person.browser.post(self.url(**changes), {button: ""})["Location"]
        return dict(parse_qsl(urlsplit(back).query))

    def trade(self, code, **changes):
        form = {"code": code, "code_verifier": VERIFIER, "redirect_uri": CALLBACK}
        return self.post("token", **({"grant_type": "authorization_code"} | form | changes))

    def renew(self, tokens):
        return self.post("token", grant_type="refresh_token", refresh_token=tokens["refresh_token"])

    def sign_in(self, person):
        return self.trade(self.ask(person)["code"])

    def post(self, route, **form):
        reply = Client(enforce_csrf_checks=True).post(f"/oauth/{route}", {"client_id": self.id} | form)
        return reply.json() if reply.content else None


def who(tokens, at="files"):
    """Whom the gateway takes the token for, or its reason to refuse."""
    try:
        return access.connect(at, tokens["access_token"]).caller.username
    except Problem as problem:
        return problem.detail


@pytest.fixture
def app(apply, endpoint, reviewer):
    server = {"url": McpStandIn(endpoint).url, "roles": ["reviewers"]}
    apply({"mcp_servers": [server | {"name": "files"}, server | {"name": "mail"}]})
    return App()


def test_a_token_works_for_one_person_at_one_server_and_cannot_vote(app, reviewer):
    assert Client().get(app.url())["Location"].startswith("/admin/login/")
    page = reviewer.browser.get(app.url()).text
    assert "&lt;b&gt;Editor" in page
    assert "a program on this device" in page

    back = app.ask(reviewer)
    tokens = app.trade(back["code"])

    assert (back["state"], back["iss"]) == ("a b&c", base_url())
    assert who(tokens) == "rita"
    assert "only at /mcp/files" in who(tokens, "mail")
    assert "has ended" in who({"access_token": tokens["refresh_token"]})
    assert Caller(tokens["access_token"]).request("GET", "reviews").status_code == 401
    assert tokens["access_token"] not in commands.run("audit", "export")


def test_denying_makes_no_connection(app, reviewer):
    assert app.ask(reviewer, "deny") == {"error": "access_denied", "state": "a b&c", "iss": base_url()}
    assert not reviewer.account.connections.exists()


@pytest.mark.parametrize(
    "changes",
    [
        {"redirect_uri": "https://elsewhere.example/callback"},
        {"redirect_uri": "http://127.0.0.1:5000/other"},
        {"client_id": "made-up"},
        {"code_challenge": None},
        {"code_challenge": "é" * 43},
        {"code_challenge": "\0" * 43},
        {"code_challenge_method": "plain"},
        {"response_type": "token"},
        {"resource": None},
        {"resource": "https://elsewhere.example/mcp/files"},
    ],
)
def test_a_faulty_request_is_explained_and_leads_nowhere(app, reviewer, changes):
    reply = reviewer.browser.post(app.url(**changes), {"allow": ""})

    assert reply.status_code in (400, 403)
    assert not reviewer.account.connections.exists()


def test_only_a_holder_of_the_role_can_connect_and_only_while_they_hold_it(app, reviewer, owner):
    assert "You may not use" in owner.browser.get(app.url()).text
    tokens = app.sign_in(reviewer)

    reviewer.account.groups.clear()

    assert "may not use" in who(tokens)


def test_a_code_needs_its_client_verifier_and_server_and_works_once(app, reviewer, clock):
    code = app.ask(reviewer)["code"]
    faults = [{"code_verifier": "w" * 43}, {"resource": f"{base_url()}/mcp/mail"}, {"client_id": App().id}]
    assert [app.trade(code, **each)["error"] for each in faults] == ["invalid_grant"] * 3
    assert app.trade(code, grant_type="password")["error"] == "unsupported_grant_type"
    tokens = app.trade(code)

    assert app.trade(code)["error"] == "invalid_grant"
    assert "has ended" in who(tokens)

    late = app.ask(reviewer)["code"]
    clock.advance(minutes=6)
    assert app.trade(late)["error"] == "invalid_grant"


def test_tokens_are_renewed_for_thirty_days_and_a_copied_one_ends_the_connection(app, reviewer, clock):
    first, lasting = app.sign_in(reviewer), app.sign_in(reviewer)
    clock.advance(minutes=61)
    assert "expired" in who(first)

    second = app.renew(first)
    assert (app.renew(first)["error"], who(second)) == ("invalid_grant", "rita")
    clock.advance(minutes=2)
    app.renew(first)
    assert "has ended" in who(second)

    clock.advance(days=29)
    lasting = app.renew(lasting)
    assert who(lasting) == "rita"
    clock.advance(days=1)
    assert app.renew(lasting)["error"] == "invalid_grant"


def test_the_person_the_client_or_an_administrator_can_revoke(app, reviewer, colleague, administrator):
    for revoker in (reviewer, administrator):
        tokens = app.sign_in(reviewer)
        url = f"/account/connections/{reviewer.account.connections.get().pk}/revoke/"
        assert url in reviewer.browser.get("/account/connections/").text
        colleague.browser.post(url)
        assert who(tokens) == "rita"

        assert "can no longer use files" in revoker.browser.post(url, follow=True).text
        assert ("has ended" in who(tokens), app.renew(tokens)["error"]) == (True, "invalid_grant")

    tokens = app.sign_in(reviewer)
    app.post("revoke", token=tokens["refresh_token"])
    assert "has ended" in who(tokens)


def test_reactivating_a_leaver_does_not_revive_their_connections(app, reviewer, apply):
    tokens = app.sign_in(reviewer)

    for is_active in (False, True):
        apply({"users": [{"username": "rita", "active": is_active}]})

    assert "has ended" in who(tokens)


@pytest.mark.parametrize(
    "uri",
    ["http://example.com/cb", "javascript:alert(1)", "https://a@b.example/", "https://a.example/#x", "/cb"],
)
def test_a_client_cannot_register_an_unsafe_address(db, uri):
    assert register(redirect_uris=[uri]).json()["error"] == "invalid_redirect_uri"


def test_an_apps_own_scheme_and_any_loopback_port_work(app, reviewer):
    assert "code" in app.ask(reviewer, redirect_uri="http://127.0.0.1:61234/callback")
    own = "cursor://anysphere.cursor-mcp/oauth/callback"
    assert "code" in App(redirect_uris=[own]).ask(reviewer, redirect_uri=own)
