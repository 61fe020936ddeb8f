"""Real engines and routers on real sockets, in the test's own event loop and without Ray."""

import asyncio
import contextlib
import socket
import time

import uvicorn

from marina.store import fleet
from marina.store.connect import open_database
from marina.store.migrate import migrate
from marina.store.onboarding import onboard
from marina.store.secrets import Vault
from marina.store.tenants import TenantSettings, change_settings, revise
from marina_engine.engine import Engine, EngineSettings
from marina_router.app import TenantPort
from marina_router.delivery.dispatcher import event_senders
from marina_router.outbound import parse_networks
from marina_router.services import specifications
from marina_router.settings import RouterSettings

KEY = "a key for tests"


async def eventually(condition, seconds=30):
    """Wait until `condition`, plain or async, gives something true, and return that."""
    started = time.monotonic()
    while True:
        result = condition()
        if result := await result if asyncio.iscoroutine(result) else result:
            return result
        waited = time.monotonic() - started
        assert waited < seconds, "the condition never held"
        await asyncio.sleep(min(0.01 + waited / 10, 0.1))


class QuietServer(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self):
        yield


@contextlib.asynccontextmanager
async def serving(app, listener=None, **options):
    """Serve an ASGI app on a free loopback port, and give its URL."""
    listener = listener or socket.create_server(("127.0.0.1", 0))
    # asyncio leaves this off for such a socket, and each reply's body would then wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # Longer than httpx keeps a connection, or both ends would close it at the same moment.
    options.setdefault("timeout_keep_alive", 60)
    config = uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1, **options)
    server = QuietServer(config)
    task = asyncio.create_task(server.serve([listener]))
    await eventually(lambda: server.started or task.done())
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        await task


class Fleet:
    def __init__(self, database_url, engines=2, routers=1, extensions=(), networks="127.0.0.0/8"):
        self.database_url = database_url
        self.vault = Vault(KEY)
        self.engines = {}  # id -> Engine
        self.routers = []  # Router
        self.urls = []
        self.extensions = extensions
        self._networks = parse_networks(networks)
        self._sizes = engines, routers
        self._running = {}
        self._servers = {}

    @property
    def router(self):
        return self.routers[0]

    @property
    def url(self):
        return self.urls[0]

    async def __aenter__(self):
        self.database = open_database(self.database_url)
        await self.database.write(migrate)
        await self.start()
        return self

    async def __aexit__(self, *_):
        await self.stop()
        await self.database.close()

    async def start(self):
        known = [engine.id for engine in await self.database.read(fleet.list_engines)]
        for engine_id in known or [None] * self._sizes[0]:
            await self.start_engine(engine_id)
        for _ in range(self._sizes[1]):
            await self.start_router()

    async def stop(self):
        for router in list(self.routers):
            await self.stop_router(router)
        for engine_id in list(self.engines):
            await self.stop_engine(engine_id)

    async def restart(self):
        """Everything starts anew on the same database. The URLs change."""
        await self.stop()
        await self.start()

    async def start_engine(self, engine_id=None):
        engine_id = engine_id or await self.database.write(fleet.add_engine)
        settings = EngineSettings(engine_id=engine_id, database_url=self.database_url, key=KEY)
        engine = self.engines[engine_id] = Engine(settings, self.extensions)
        self._running[engine_id] = asyncio.create_task(engine.run())
        await asyncio.wait_for(engine.serving.wait(), 30)
        await eventually(lambda: all(self._reaches(one, engine_id) for one in self.routers))
        return engine_id

    async def stop_engine(self, engine_id):
        del self.engines[engine_id]
        (task := self._running.pop(engine_id)).cancel()
        await asyncio.wait([task])

    async def start_router(self, senders=None):
        listener = socket.create_server(("127.0.0.1", 0))
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        app = TenantPort(
            RouterSettings(
                router_id=await self.database.write(fleet.add_router),
                database_url=self.database_url,
                key=KEY,
                address=address,
                public_url=f"http://{address}",
                callback_networks=self._networks,
            )
        )
        event_senders(app.marina).update(senders or {})
        stack = self._servers[app.marina] = contextlib.AsyncExitStack()
        self.urls.append(await stack.enter_async_context(serving(app, listener)))
        self.routers.append(app.marina)
        await eventually(lambda: all(self._reaches(app.marina, one) for one in self.engines))
        return app.marina

    async def stop_router(self, router):
        del self.urls[self.routers.index(router)]
        self.routers.remove(router)
        router.stopping.set()
        await self._servers.pop(router).aclose()
        ended = (router.settings.router_id, fleet.State.REMOVED)
        await self.database.write(fleet.set_router_state, *ended)

    @staticmethod
    def _reaches(router, engine_id):
        engines = router.engines
        return engines.is_linked(engine_id) and engines.records[engine_id].state != "starting"

    async def add_tenant(self, name="ede", **settings):
        """Gives its `id`, `name`, `api_key` and `yawl_password`."""
        added = await self.database.write(onboard, name, TenantSettings(**settings), self.vault)
        if "engines" in settings:
            await self.change_settings(added.id)
        return added

    async def change_settings(self, tenant_id, **changes):
        def change(connection):
            revision = revise(connection, tenant_id)
            change_settings(connection, tenant_id, **changes)
            return revision

        await fleet.until_routers_have_seen(self.database, await self.database.write(change))

    async def upload(self, name, document):
        """Gives the record of the file's first specification."""
        tenant = await self.router.tenant(name)
        return (await specifications.upload(tenant, document))[0][0]
