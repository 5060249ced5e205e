import email
import re
import stat

import psutil
import pytest

from tests.support.api import http
from tests.support.waiting import until


def test_with_no_settings_the_server_is_private_and_offers_a_first_run_link(new_site):
    site = new_site().start()

    link = re.search(r"http://\S+/first-run/\S+", site.log())[0]

    assert "Create the first administrator" in http().get(link).text
    listening = [
        c.laddr.ip
        for c in psutil.Process(site.processes["web"].pid).net_connections()
        if c.status == "LISTEN"
    ]
    assert listening == ["127.0.0.1"]
    assert stat.S_IMODE((site.folder / "home/secret-key").stat().st_mode) == 0o600
    assert "URLconf" not in http().get(f"{site.url}/no-such-page").text
    assert "SECONDKEY_BASE_URL" in http().get(f"{site.url}/admin/", headers={"Host": "evil.example"}).text
    assert "Try another --port" in site.run("serve", "--port", str(site.port), check=False).stderr


def test_without_a_mail_server_mail_lands_in_the_data_folder(shared_site):
    review = shared_site["support-bot"].propose("lands_in_a_file")

    def mail():
        return [
            text
            for f in shared_site.folder.glob("home/mail/*.eml")
            if review["url"] in (text := f.read_text())
        ]

    assert "lands_in_a_file" in email.message_from_string(until(mail)[0])["Subject"]


def test_commands_link_to_the_address_being_served(shared_site):
    assert shared_site.run("invite", "rita").stdout.startswith(shared_site.url)


def test_several_web_processes_share_one_port(new_site):
    site = new_site().populate().start("--workers", "2")
    review = site["support-bot"].propose()

    assert review["url"].startswith(site.url)
    assert site["rita"].approve(review).status_code == 200


def test_an_https_base_url_sets_links_hosts_and_secure_cookies(new_site):
    site = new_site(SECONDKEY_BASE_URL="https://keys.example.com/").populate().start()

    page = http().get(f"{site.url}/admin/login/", headers={"Host": "keys.example.com"})

    assert "Secure" in page.headers["Set-Cookie"]
    assert site["support-bot"].propose()["url"].startswith("https://keys.example.com/admin/")


@pytest.mark.parametrize(
    ("command", "environment", "complaint"),
    [
        ("worker", {}, "Set BROKER_URL first"),
        ("serve", {"DATABASE_URL": "mysql://db"}, "DATABASE_URL must start with"),
        ("serve", {"SECONDKEY_CLAIM_WINDOW": "soon"}, 'SECONDKEY_CLAIM_WINDOW: "soon" is not a duration'),
    ],
)
def test_a_wrong_setting_is_named_without_a_traceback(new_site, command, environment, complaint):
    done = new_site(**environment).run(command, check=False)

    assert done.returncode == 1
    assert complaint in done.stderr
    assert "Traceback" not in done.stderr


def test_the_demo_refuses_a_database_in_real_use(new_site):
    assert "real people" in new_site().populate().run("demo", "--port", "0", check=False).stderr
