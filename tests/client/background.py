"""A fleet in a thread of its own, for code that blocks, and a network that loses replies."""

import asyncio
import contextlib
import itertools
import random
import re
import threading
from urllib.parse import unquote

import pytest

from marina import Client
from testbed.corpus import ROOT
from testbed.fleet import Fleet

HELLO = ROOT / "examples" / "hello.yawl"
REQUEST = {"applicant": "Ada", "cost": 120}
_names = (f"town{n}" for n in itertools.count())


class Background:
    def __init__(self):
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)

    def do(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    @contextlib.contextmanager
    def entered(self, context):
        entered = self.do(context.__aenter__())
        try:
            yield entered
        finally:
            self.do(context.__aexit__(None, None, None))


class Network:
    """Passes requests on, and cuts the connection in place of a share of the replies."""

    def __init__(self, url):
        self.port = int(url.rpartition(":")[2])
        self.loss, self.lost, self.requests = 0, 0, []
        self._chance = random.Random(1)
        self._writers = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._connect, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for writer in self._writers:
            writer.close()

    async def _connect(self, from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self.port)
        self._writers |= {to_client, to_server}
        await asyncio.gather(self._pass(from_client, to_server), self._pass(from_server, to_client))

    async def _pass(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while data := await reader.read(1 << 16):
                if data.startswith(b"HTTP/") and self._chance.random() < self.loss:
                    self.lost += 1
                    return
                if line := re.match(rb"([A-Z]+) (/[^ ?]*)", data):
                    self.requests.append((line[1].decode(), unquote(line[2]), data))
                writer.write(data)


@pytest.fixture(scope="module")
def background(tmp_path_factory):
    running = Background()
    running.thread.start()
    url = f"sqlite:///{tmp_path_factory.mktemp('client')}/marina.db"
    with running.entered(Fleet(url)) as running.fleet:
        yield running
    running.loop.call_soon_threadsafe(running.loop.stop)
    running.thread.join()


@pytest.fixture
def tenant(background):
    return background.do(background.fleet.add_tenant(next(_names)))


@pytest.fixture
def client(background, tenant):
    """Of a new tenant with hello.yawl."""
    with Client(background.fleet.url, tenant.api_key) as client:
        client.specifications.upload(HELLO)
        yield client


@pytest.fixture
def network(background):
    with background.entered(Network(background.fleet.url)) as network:
        yield network


@pytest.fixture
def remote(network, tenant, client):
    """The same tenant, by way of `network`."""
    with Client(network.url, tenant.api_key) as remote:
        yield remote
