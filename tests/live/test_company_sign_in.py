"""Against a provider on loopback that we did not write."""

import sys
from pathlib import Path

import httpx
import pytest

from tests.support.waiting import free_port, is_listening, until

pytestmark = pytest.mark.services


@pytest.fixture
def company(new_site):
    provider = f"http://127.0.0.1:{(port := free_port())}"
    site = new_site(
        SECONDKEY_OIDC_ISSUER=provider,
        SECONDKEY_OIDC_CLIENT_ID="secondkey",
        SECONDKEY_OIDC_CLIENT_SECRET="hush",
        SECONDKEY_OIDC_ROLES="CN=Support,DC=corp=reviewers; Finance=finance",
        SECONDKEY_OIDC_ADMIN_GROUP="Platform",
    )
    site.spawn("provider", Path(sys.executable).with_name("oidc-provider-mock"), "--port", str(port))
    site.populate().start()
    until(lambda: is_listening(port))
    review = site["support-bot"].propose()

    def sign_in(subject, tamper=False, **claims):
        browser = httpx.Client(follow_redirects=True)
        browser.put(f"{provider}/users/{subject}", json=claims).raise_for_status()
        assert "Sign in with your company" in browser.get(review["url"]).text
        form = {"csrfmiddlewaretoken": browser.cookies["csrftoken"], "next": httpx.URL(review["url"]).path}
        consent = browser.post(f"{site.url}/account/oidc/company/login/", data=form).url
        page = browser.post(
            consent.copy_set_param("state", "forged") if tamper else consent, data={"sub": subject}
        )
        return (
            page.status_code,
            page.text,
            browser.get(f"{site.url}/admin/accounts/user/", follow_redirects=False).status_code == 200,
        )

    return site, review, sign_in


def test_groups_give_and_take_roles_and_nobody_takes_over_an_account(company):
    site, review, sign_in = company
    nia = {"preferred_username": "nia", "email": "nia@example.com", "email_verified": True}
    status, page, is_administrator = sign_in("1", groups=["CN=Support,DC=corp", "Platform"], **nia)
    assert (status, "Your decision" in page, is_administrator) == (200, True, True)
    assert sign_in("1", groups=["Finance"], **nia)[::2] == (404, False)

    for said, claims in [
        ("None of your groups", {"preferred_username": "stranger"}),
        ("is taken", {"preferred_username": "Rita", "groups": ["Finance"]}),
        ("None of your groups", {"email": "ada@example.com", "email_verified": False}),
        ("belongs to another account", nia),
    ]:
        status, page, _ = sign_in("2", **claims)
        assert (status, said in page) == (403, True)
    assert "did not confirm" in sign_in("1", tamper=True, **nia)[1]

    assert sign_in("3", email="rita@example.com", email_verified=True, groups=[])[0] == 404
    assert site["rita"].approve(review).status_code == 404


def test_what_entra_id_leaves_out_or_spells_its_own_way(company):
    site, _, sign_in = company
    pat = {"preferred_username": "pat.o'brien@example.com", "email": "pat.o'brien@example.com"}
    support, overage = ["CN=Support,DC=corp"], {"_claim_names": {"groups": "src1"}}

    def stored():
        code = f"p = User.objects.get(username={pat['preferred_username']!r}); print([p.email, p.roles])"
        return site.run("shell", "-c", code).stdout.splitlines()[-1]

    assert "more than 200" in sign_in("1", **pat, **overage)[1]
    assert "You get no email here" in sign_in("1", groups=support, **pat)[1]
    assert "You get no email here" not in sign_in("1", groups=support, xms_edov=True, **pat)[1]
    status, page, _ = sign_in("1", **pat, **overage)

    assert (status, "more than 200" in page) == (403, True)
    assert stored() == str([pat["email"], ["reviewers"]])


def test_the_last_administrator_stays_one_and_an_outage_is_explained(company):
    site, _, sign_in = company

    _, page, is_administrator = sign_in("1", email="ada@example.com", email_verified=True, groups=[])
    assert ("there is no other" in page, is_administrator) == (True, True)

    browser, login = httpx.Client(), f"{site.url}/account/oidc/company/login/"
    browser.get(f"{site.url}/admin/login/")
    form = {"csrfmiddlewaretoken": browser.cookies["csrftoken"]}
    callback = browser.post(browser.post(login, data=form).headers["Location"], data={"sub": "1"})
    site.kill("provider")

    for reply in (browser.get(callback.headers["Location"]), browser.post(login, data=form)):
        assert (reply.status_code, "not answering" in reply.text) == (503, True)
