import pytest
from aiosmtpd.smtp import AuthResult

from config import environment
from notifications.models import Delivery
from tests.support.mail import MailServer
from tests.support.peers import Authority, Dripping


@pytest.fixture
def mail_to(settings, monkeypatch):
    def use(url):
        monkeypatch.setenv("EMAIL_URL", url)
        for name, value in environment.email().items():
            setattr(settings, name, value)

    return use


def test_a_greeting_that_never_ends_is_cut_and_tried_again(agent, reviewer, background, mail_to, settings):
    settings.EMAIL_TIMEOUT = 0.3
    with Dripping(b"220 ") as peer:
        mail_to(f"smtp://127.0.0.1:{peer.port}")
        agent.propose()
        background()

    delivery = Delivery.objects.get()
    assert (delivery.state, "did not answer in time" in delivery.error) == ("pending", True)


def test_a_server_that_never_confirms_gets_two_copies_at_most(
    agent, reviewer, smtp, background, clock, settings
):
    settings.EMAIL_TIMEOUT, smtp.confirms_after = 1, 30
    agent.propose()

    for _ in range(4):
        background()
        clock.advance(minutes=11)

    delivery = Delivery.objects.get()
    assert (len(smtp.messages), delivery.state, "did not confirm" in delivery.error) == (2, "failed", True)


def test_the_confirmation_may_take_longer_than_the_greeting(agent, reviewer, smtp, background, monkeypatch):
    monkeypatch.setattr("notifications.smtp.OPEN_SECONDS", 1)
    smtp.confirms_after = 1.2
    agent.propose()

    background()

    assert (len(smtp.messages), Delivery.objects.get().state) == (1, "sent")


@pytest.mark.filterwarnings("ignore:Requiring AUTH", "ignore:Session.login_data")
@pytest.mark.parametrize("scheme", ["smtp+tls", "smtp+ssl"])
def test_mail_goes_over_verified_tls_with_a_login(
    agent, reviewer, background, clock, mail_to, tmp_path, monkeypatch, request, scheme
):
    def check_login(server, session, envelope, mechanism, given):
        return AuthResult(success=given == (b"me@example.com", b"p@ss/word"), handled=False)

    def attempt(host="localhost", password="p%40ss%2Fword"):
        mail_to(f"{scheme}://me%40example.com:{password}@{host}:{server.port}")
        clock.advance(minutes=11)
        background()
        return Delivery.objects.get().error

    authority, server = Authority(tmp_path), MailServer()
    tls = {"tls_context" if scheme == "smtp+tls" else "ssl_context": authority.server_context()}
    server.start(authenticator=check_login, auth_required=True, auth_require_tls=scheme == "smtp+tls", **tls)
    request.addfinalizer(server.stop)
    agent.propose()

    assert "certificate verify failed" in attempt()
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", authority.file)
    assert "mismatch" in attempt(host="127.0.0.1")
    assert "SMTPAuthenticationError" in attempt(password="wrong")
    attempt()
    assert len(server.to("rita")) == 1
