"""A router's connections and caches, and a tenant as the services get it."""

import asyncio
import contextlib
import copy
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from functools import partial
from time import monotonic
from typing import Concatenate, ParamSpec, Protocol, TypeVar

from cachetools import FIFOCache
from sqlalchemy import Connection

from marina.core.history import HistoryEvent
from marina.core.model import Specification
from marina.core.refusals import Cause, Refusal
from marina.protocol.link import Link
from marina.protocol.messages import AnyMessage, Applied, Apply, Deliver, Load, Notice, Refused
from marina.runtime.background import BackgroundTasks
from marina.runtime.metrics import MetricsRecorder
from marina.runtime.retry import with_retries
from marina.runtime.sandbox import Sandbox
from marina.store import audit
from marina.store.cases import Place
from marina.store.connect import open_database
from marina.store.database import Query
from marina.store.fair_share import FairShareDatabase, current_tenant
from marina.store.fleet import until_routers_have_seen
from marina.store.model_cache import ModelCache
from marina.store.secrets import Vault
from marina.store.specifications import SpecificationRecord
from marina.store.tenants import TenantRecord, TenantState, is_at_revision, revise
from marina_router import outbound
from marina_router.routing.audit_log import AuditLog
from marina_router.routing.engines import Engines
from marina_router.routing.heartbeat import Heartbeat
from marina_router.routing.memory import reply_hold
from marina_router.routing.tenants import TenantCache, Traffic
from marina_router.routing.watches import Watches
from marina_router.settings import RouterSettings

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
TenantQuery = Callable[Concatenate[Connection, int, Arguments], Result]

_PLACES = 200_000
_OVER_RATE_PAUSE_SECONDS = 0.1


class Tenant:
    """One revision of a tenant at one router. Any change to the tenant replaces it."""

    def __init__(
        self,
        router: "Router",
        record: TenantRecord,
        loaded: list[SpecificationRecord],
        traffic: Traffic,
    ) -> None:
        self.router = router
        self.id = record.id
        self.name = record.name
        self.record = record
        self.traffic = traffic
        self.specifications = {specification.id: specification for specification in loaded}
        self.by_key = {(one.key, one.version): one for one in loaded}
        self.destinations = {one.id: one for one in record.destinations}
        self.attached = record.settings.attached_engines
        self.cache: dict[Hashable, object] = {}  # see `marina.core.caching`
        # These three differ in what `limited_to` gives.
        self.only_models: tuple[str, ...] = ()
        self.only_versions: frozenset[int] | None = None
        self.whole = self
        self._if_changed: Refusal | None = None

    def limited_to(self, models: tuple[str, ...], versions: frozenset[int]) -> "Tenant":
        """The tenant as an API key sees it that is limited to these models, with these versions.

        Other specifications, and their cases, look as if they did not exist.
        """
        part = copy.copy(self)
        part.only_models, part.only_versions, part.cache = models, versions, {}
        part.specifications = {id: one for id, one in self.specifications.items() if id in versions}
        part.by_key = {key: one for key, one in self.by_key.items() if one.id in versions}
        return part

    def unless_changed(self, refusal: Refusal) -> "Tenant":
        """The tenant, with a `change` that raises `refusal` if this revision has been replaced."""
        guarded = copy.copy(self)
        guarded._if_changed = refusal
        return guarded

    def shows(self, specification_id: int) -> bool:
        return self.only_versions is None or specification_id in self.only_versions

    def shown_among(self, versions: tuple[int, ...] | None = None) -> tuple[int, ...] | None:
        """Narrows a query's filter of specification ids. None stands for all."""
        if self.only_versions is None:
            return versions
        return tuple(
            filter(self.shows, sorted(self.only_versions) if versions is None else versions)
        )

    def known_place(self, number: int) -> Place | None:
        place = self.router.places.get((self.id, number))
        return place if place and self.shows(place.specification_id) else None

    async def read(
        self,
        query: TenantQuery[Arguments, Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Run a query, with this tenant's id as its first argument."""
        return await self.router.read(query, self.id, *args, **kwargs)

    async def read_large(
        self,
        query: TenantQuery[Arguments, Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Like `read`, but the result counts against the tenant's share of memory."""
        return await reply_hold(self.traffic.shares).read(lambda: self.read(query, *args, **kwargs))

    async def admit(self) -> None:
        """Count a request against its tenant's rate. Only after it is authenticated."""
        traffic, now = self.traffic, monotonic()
        allowed = self.record.settings.quotas.requests_per_second
        rate = allowed / self.router.heartbeat.routers_serving
        burst = max(rate, 1) if allowed else 0
        traffic.tokens = min(burst, traffic.tokens + (now - traffic.tokens_at) * rate)
        traffic.tokens_at = now
        if traffic.tokens < 1:
            await asyncio.sleep(_OVER_RATE_PAUSE_SECONDS)  # or refusals would be a flood too
            raise Refusal(
                Cause.RATE, f"This tenant may make {allowed} requests a second. Slow down."
            )
        traffic.tokens -= 1

    async def change(
        self,
        query: TenantQuery[Arguments, Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Write what routers cache of a tenant, and wait until none serves the old state.

        If the query makes no audit entry of its own, the request is recorded in its place.
        """
        caller = audit.current_caller.get()

        def revised(connection: Connection) -> tuple[int, Result]:
            if self._if_changed and not is_at_revision(connection, self.id, self.record.revision):
                raise self._if_changed
            revision, recorded = revise(connection, self.id), caller and caller.recorded
            result = query(connection, self.id, *args, **kwargs)
            if caller and caller.recorded == recorded:
                audit.record(connection, self.id, "request", caller.request)
            return revision, result

        revision, result = await self.router.database.write(revised)
        await self.router.heartbeat.until_seen(revision)
        await with_retries(lambda: until_routers_have_seen(self.router.database, revision))
        return result

    async def model(self, specification_id: int) -> Specification:
        return self.router.models.cached(self.id, specification_id) or await with_retries(
            lambda: self.router.models.get(self.id, specification_id)
        )


class AttachedCases(Protocol):
    """How services reach cases on attached engines. Call it only if `Tenant.attached` has any."""

    async def launch(self, tenant: Tenant, call: Apply) -> bool:
        """Launch a case if its specification is kept there, and return whether it is."""

    async def run(self, tenant: Tenant, call: Apply) -> Applied | None:
        """Run a command, or return None if its case is not open there."""

    async def require_own(self, tenant: Tenant, number: int, what: str) -> None:
        """Refuse a case that is open there, saying `what` it lacks."""

    async def index_items(self, tenant: Tenant) -> None:
        """Bring their work items up to date in the index."""

    async def count_cases(self, tenant: Tenant) -> None:
        """Bring the counts of open cases up to date, as far as the engines answer."""


# Sends one event. It raises the dispatcher's `Undelivered`, or the outbound client's errors.
EventSender = Callable[[Tenant, Deliver, Specification, HistoryEvent], Awaitable[None]]


class Router:
    """The connections and caches that all tenants of one router process share."""

    attached: AttachedCases

    def __init__(self, settings: RouterSettings) -> None:
        self.settings = settings
        self.database = FairShareDatabase(open_database(settings.database_url))
        self.vault = Vault(settings.key)
        self.sandbox = Sandbox()
        self.background = BackgroundTasks()
        self.models = ModelCache(self.database, self.sandbox.run, self.background)
        self.audit = AuditLog(self.database)
        # The one client for the URLs that tenants give.
        rules = outbound.Rules(settings.callback_networks)
        self.outbound = outbound.Client(rules, current_tenant.get)
        self.meter = MetricsRecorder()
        self.tenants = TenantCache(self.database, partial(Tenant, self))
        self.engines = Engines(self.vault, self._handle, self.background)
        self.watches = Watches(self.engines)
        self.places: FIFOCache[tuple[int, int], Place] = FIFOCache(_PLACES)
        # Behind one tenant's slow queries, the heartbeat would lapse and hold every tenant's calls.
        self._heartbeat_database = open_database(settings.database_url)
        self.heartbeat = Heartbeat(
            settings, self._heartbeat_database, self.tenants, self.engines, self.meter, self.vault
        )
        self.stopping = asyncio.Event()  # long polls end early once it is set
        self.on_delivery: Callable[[Link, int, Deliver], None] | None = None
        self.cache: dict[Hashable, object] = {}  # see `marina.core.caching`

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self.background.start(self.heartbeat.run())
        self.background.start(self.audit.run())
        try:
            yield
        finally:
            self.stopping.set()
            await self.background.cancel()
            await self.audit.close()
            self.engines.close()
            await self.sandbox.close()
            await self.database.close()
            await self._heartbeat_database.close()

    async def tenant(self, key: int | str, even_suspended: bool = False) -> Tenant:
        """Find a tenant by name or id. This is the first step of any request."""
        if not self.heartbeat.is_current():
            await self.heartbeat.until_current()
        tenant = self.tenants.cached(key) or await self.tenants.get(key)
        if tenant is None or tenant.record.state is TenantState.REMOVED:
            raise Refusal(Cause.NOT_FOUND, "There is no such tenant.")
        if tenant.record.state is TenantState.SUSPENDED and not even_suspended:
            raise Refusal(Cause.FORBIDDEN, "This tenant is suspended. Ask the operator.")
        current_tenant.set(tenant.id)
        return tenant

    async def read(
        self, query: Query[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        return await with_retries(lambda: self.database.read(query, *args, **kwargs))

    def _handle(self, link: Link, call_id: int, message: AnyMessage) -> None:
        if type(message) is Notice:
            self.watches.heard(message)
        elif type(message) is Deliver and self.on_delivery and not self.stopping.is_set():
            self.on_delivery(link, call_id, message)
        elif type(message) is Load:
            self.engines.busy[message.engine_id] = message.busy
        else:
            link.answer(call_id, Refused(Cause.UNAVAILABLE, "The router is stopping."))
