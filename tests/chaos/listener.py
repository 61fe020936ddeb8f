"""Every tenant's YAWL service and webhook, on one loopback port."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from lxml import etree

from tests.chaos.records import WEBHOOK, Delivery

_DEAD = "dead"


class Listener(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.records = {}  # by tenant
        self.outages = []  # it fails while there is one
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def url(self, tenant, destination):
        return f"http://127.0.0.1:{self.server_port}/{tenant}/{destination}"

    def dead_url(self):
        return self.url("nobody", _DEAD)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        try:
            super().handle()
        except ConnectionError:  # its router was killed
            return

    def do_GET(self):
        self._answer(200)

    def do_POST(self):
        length = int(self.headers["Content-Length"] or 0)
        body = self.rfile.read(length)
        is_down = self.server.outages or self.path.endswith(_DEAD)
        if is_down or not length or len(body) < length:
            return self._answer(500)
        _, tenant, destination = self.path.split("/")
        if delivery := _delivery(destination, body.decode()):
            self.server.records[tenant].deliveries.append(delivery)
        self._answer(200)

    def _answer(self, status):
        self.wfile.write(b"HTTP/1.1 %d -\r\nContent-Length: 0\r\n\r\n" % status)


def _delivery(destination, body):
    if destination == WEBHOOK:
        event = json.loads(body)["data"]
        return Delivery(destination, event["case"], event["sequence"], event)
    form = dict(parse_qsl(body))
    if "sequence" not in form:  # the engine's greeting
        return None
    case = form.get("caseID") or etree.fromstring(form["workItem"]).findtext("caseid")
    return Delivery(destination, case.partition(".")[0], int(form["sequence"]))
