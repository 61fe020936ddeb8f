"""A model that passes a worker, a codelet and an HTTP call, and a server that hears all of it."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from testbed.models import model, net, task
from testbed.shapes import robot

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
TRACEPARENT = f"00-{TRACE}-{CALLER}-01"
MARKER = "Jansen-van-Dam"


def traced_model(url, codelet):
    call = robot("Call", "Http", attributes={"url": f"{url}/register/{MARKER}", "backoff": "0.05"})
    tasks = task("Check", reads="name"), robot("Run", codelet, reads="name"), call
    flows = "start > Check > Run > Call > end"
    return model(net("Net", flows, *tasks, inputs={"name": "string"}), uri="traced")


@contextlib.contextmanager
def listening():
    """Gives a server with its `url`, what it has `heard`, and the paths that it is `refusing`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            refuses = self.path in server.refusing
            server.heard.append((self.path, self.headers.get("traceparent"), body))
            self.send_response(500 if refuses else 200)
            self.send_header("content-length", "0")
            self.end_headers()

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.heard, server.refusing = f"http://127.0.0.1:{server.server_port}", [], []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def traceparents(server, path):
    return [header for heard, header, _ in server.heard if heard.startswith(path)]
