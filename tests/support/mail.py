import asyncio
import email
import email.policy

from aiosmtpd.controller import Controller

from tests.support.waiting import free_port


class MailServer:
    """A real SMTP server on loopback. It can be stopped and started again on the same port."""

    def __init__(self):
        self.port = free_port()
        self.url = f"smtp://127.0.0.1:{self.port}"
        self.messages = []
        self.refusal = None
        self.confirmation = "250 OK"
        self.confirms_after = 0
        self.unknown = set()
        self._controller = None

    def start(self, **options):
        self._controller = Controller(self, hostname="127.0.0.1", port=self.port, ready_timeout=30, **options)
        self._controller.start()

    def stop(self):
        if self._controller:
            self._controller.stop()
            self._controller = None

    def to(self, username):
        return [message for message in self.messages if message["To"] == f"{username}@example.com"]

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.unknown:
            return "550 No such person"
        envelope.rcpt_tos.append(address)
        return self.refusal or "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        await asyncio.sleep(self.confirms_after)
        return self.confirmation


def body(message, kind="plain"):
    return message.get_body([kind]).get_content()
