import getpass
import os
import signal
from urllib.parse import urlsplit

import pytest

from tests.support.peers import Authority, Dripping, TLSFront
from tests.support.site import POSTGRES, REDIS
from tests.support.waiting import free_port, is_listening, until

RABBITMQ = os.environ.get("TEST_RABBITMQ_URL", "amqp://guest:guest@127.0.0.1:5672/")


def test_peers_that_never_finish_hold_up_neither_a_webhook_nor_the_shutdown(new_site, backend, endpoint):
    with Dripping() as callback, Dripping(b"220 ") as mail:
        site = new_site(
            backend, SECONDKEY_OUTBOUND_ALLOW="127.0.0.1", EMAIL_URL=f"smtp://127.0.0.1:{mail.port}"
        )
        hook = {"name": "hook", "channel": "webhook", "url": endpoint.url, "events": ["review.approved"]}
        site.populate(receivers=[hook]).start()
        agent, last = site["support-bot"], site["support-bot"].propose()
        for number in range(20):
            agent.act(agent.propose(f"tool-{number}", callback_url=callback.url), "cancel").expect(200)
        until(lambda: len(callback.heard) >= 4 and mail.heard)

        site["rita"].approve(last)
        until(lambda: endpoint.received)
        assert len(callback.heard) < 20

        worker = site.processes.get("worker", site.processes["web"])
        worker.send_signal(signal.SIGTERM)
        assert worker.wait(60) in (0, -signal.SIGTERM)


@pytest.mark.services
@pytest.mark.parametrize("plain", [f"{REDIS}/0", RABBITMQ], ids=["redis", "amqp"])
def test_a_brokers_certificate_and_name_are_verified_unless_the_url_opts_out(new_site, tmp_path, plain):
    authority, site, parts = Authority(tmp_path), new_site(), urlsplit(plain)
    login, ca = "".join(parts.netloc.rpartition("@")[:2]), f"ssl_ca_certs={authority.file}"

    with TLSFront(authority.server_context(), parts.port) as front:

        def says(host, query=""):
            site.environment["BROKER_URL"] = (
                f"{parts.scheme}s://{login}{host}:{front.port}{parts.path}?{query}"
            )
            done = site.run("doctor", check=False)
            return next((line for line in done.stdout.splitlines() if " broker " in line), done.stderr)

        assert "certificate verify failed" in says("localhost")
        assert says("localhost", ca).startswith("ok")
        assert "mismatch" in says("127.0.0.1", ca)
        assert says("127.0.0.1", f"{ca}&ssl_check_hostname=false").startswith("ok")
        assert says("127.0.0.1", "ssl_cert_reqs=none").startswith("ok")
        assert "must be required or none" in says("localhost", "ssl_cert_reqs=requierd")


@pytest.mark.services
@pytest.mark.parametrize(("mode", "level"), [("session", "ok"), ("transaction", "FAILED")])
def test_the_doctor_notices_a_pooler_in_transaction_mode(new_site, mode, level):
    site, port, server = new_site("postgres").migrate(), free_port(), urlsplit(POSTGRES)
    password = f" password={server.password}" if server.password else ""
    (site.folder / "pgbouncer.ini").write_text(
        "[databases]\n"
        f"* = host={server.hostname} port={server.port or 5432} user={server.username}{password}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = any\npool_mode = {mode}\n" + ("user = nobody\n" if getpass.getuser() == "root" else "")
    )
    site.spawn("pooler", "pgbouncer", "pgbouncer.ini")
    until(lambda: is_listening(port))
    site.environment["DATABASE_URL"] = f"postgresql://{server.username}@127.0.0.1:{port}/{site.database}"

    finding = site.run("doctor", check=False).stdout.splitlines()[0]

    assert (finding.split()[0], "transaction mode" in finding) == (level, mode == "transaction")
