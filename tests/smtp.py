"""A real SMTP server on loopback, in the test's own event loop."""

import asyncio
from dataclasses import replace
from email import message_from_bytes, policy

from aiosmtpd.smtp import SMTP

from marina_router.mail_server import parse_mail_server
from testbed.fleet import eventually


class MailServer:
    """Becomes the server of a fleet's routers. `stop` and `start` keep its port."""

    def __init__(self, fleet, scheme="smtp+plain", login="", **options):
        self._fleet, self._options, self._url = fleet, options, f"{scheme}://{login}127.0.0.1"
        self.port, self.received, self.answer = 0, [], "250 OK"

    async def __aenter__(self):
        await self.start()
        configure(self._fleet, parse_mail_server(f"{self._url}:{self.port}", "post@example.org"))
        return self

    async def __aexit__(self, *_):
        self.stop()
        configure(self._fleet, None)

    async def start(self):
        self._server = await asyncio.get_running_loop().create_server(
            lambda: SMTP(self, hostname="test", **self._options), "127.0.0.1", self.port
        )
        self.port = self._server.sockets[0].getsockname()[1]

    def stop(self):
        self._server.close()

    async def handle_DATA(self, server, session, envelope):
        if self.answer.startswith("250"):
            message = message_from_bytes(envelope.content, policy=policy.default)
            message.recipients = envelope.rcpt_tos
            self.received.append(message)
        return self.answer

    async def next(self):
        await eventually(lambda: self.received)
        return self.received.pop(0)


def configure(fleet, server, keeps_mail=False):
    for router in fleet.routers:
        router.settings = replace(router.settings, mail_server=server, keeps_mail=keeps_mail)


def text_of(message):
    return message.get_body().get_content().replace("\r\n", "\n")
