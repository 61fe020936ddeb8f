"""Takes the deliveries that engines hand to this router, and gives each event to its sender."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from ipaddress import ip_address

from marina.core.caching import cached
from marina.core.history import HistoryEvent
from marina.core.refusals import Refusal
from marina.protocol.link import Link
from marina.protocol.messages import Deliver, Delivered
from marina.runtime import tracing
from marina.runtime.background import BackgroundTasks
from marina.store.audit import current_caller
from marina.store.cases import read_trace
from marina.store.destinations import RELATED_CASES, ROUTER_CODELETS, WORKLIST
from marina.store.fair_share import current_tenant
from marina_router import outbound
from marina_router.routing.memory import Holds, reply_hold
from marina_router.routing.router import EventSender, Router, Tenant

_OVERLOADED = (429, 502, 503, 504)
_OWN = {WORKLIST: "worklist", RELATED_CASES: "related cases", ROUTER_CODELETS: "codelet"}
log = logging.getLogger(__name__)


class Undelivered(Exception):
    """The destination answered, but did not accept the event."""

    def __init__(self, reason: str, overloaded: bool = False, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.overloaded = overloaded
        self.retry_after = retry_after

    @classmethod
    def of(cls, response: outbound.Response) -> "Undelivered":
        reason = f"it answered with status {response.status}"
        if 300 <= response.status < 400:
            reason += ", and Marina follows no redirect"
        return cls(reason, response.status in _OVERLOADED, response.retry_after)


@cached
def event_senders(router: Router) -> dict[object, EventSender]:
    """The router's senders: by kind of destination, or by id for a destination within Marina."""
    return {}


async def _span_of(
    tenant: Tenant, delivery: Deliver, history_event: HistoryEvent
) -> contextlib.AbstractContextManager[None]:
    """Gives the span of one event's delivery, in the trace of its case."""
    if delivery.trace is None:
        delivery.trace = await tenant.read(read_trace, delivery.number)
    destination = tenant.destinations.get(delivery.destination_id)
    about: tracing.Attributes = {
        "marina.tenant": tenant.name,
        "marina.case": str(delivery.number),
        "marina.event": type(history_event.event).__name__,
    }
    kind = destination.kind if destination else _OWN.get(delivery.destination_id)
    return tracing.span(f"deliver {kind}", about, delivery.trace, "PRODUCER")


class Dispatcher:
    def __init__(self, router: Router) -> None:
        self._router = router
        self._senders = event_senders(router)
        self._under_way = BackgroundTasks()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        router = self._router
        router.on_delivery, router.heartbeat.on_addresses = self._start, self._bar_own_ports
        self._bar_own_ports([])
        try:
            yield
        finally:
            router.stopping.set()
            for _ in range(100):  # a delivery that is cut off would be made twice
                if self._under_way:
                    await asyncio.sleep(0.02)
            await self._under_way.cancel()
            router.outbound.close()

    def _bar_own_ports(self, addresses: list[str]) -> None:
        endpoints = list(self._router.settings.own_endpoints)
        for host, _, port in (address.rpartition(":") for address in addresses):
            with contextlib.suppress(ValueError):
                endpoints.append((str(ip_address(host)), int(port)))
        self._router.outbound.rules.bar_own(endpoints)

    def _start(self, link: Link, call_id: int, delivery: Deliver) -> None:
        self._under_way.start(self._deliver(link, call_id, delivery))

    async def _deliver(self, link: Link, call_id: int, delivery: Deliver) -> None:
        current_tenant.set(delivery.tenant_id)
        current_caller.set(None)  # the link may have been opened within a request
        holds = Holds(of_delivery=True)
        count, error, unreachable, retry_after, overloaded = 0, "", False, 0.0, False
        try:
            if not self._router.heartbeat.is_current():
                await self._router.heartbeat.until_current()
            tenant = await self._router.tenants.get(delivery.tenant_id, delivery.revision)
            destination = tenant and tenant.destinations.get(delivery.destination_id)
            event_sender = self._senders.get(
                destination.kind if destination else delivery.destination_id
            )
            if tenant is None or event_sender is None:
                raise Undelivered("it is no longer registered")
            specification = await tenant.model(delivery.specification_id)
            if delivery.size:
                await reply_hold(tenant.traffic.shares).take(delivery.size)
            for history_event in delivery.history_events:
                if link.closed:  # the engine has given this delivery to another router
                    return
                if tracing.tracer:
                    with await _span_of(tenant, delivery, history_event):
                        await event_sender(tenant, delivery, specification, history_event)
                else:
                    await event_sender(tenant, delivery, specification, history_event)
                count += 1
        except (outbound.Unreachable, outbound.ForbiddenUrl) as failure:
            error, unreachable = str(failure), True
        except Undelivered as failure:
            error, retry_after, overloaded = str(failure), failure.retry_after, failure.overloaded
        except Refusal as failure:
            error = str(failure)
        except Exception:
            case, trace = (delivery.tenant_id, delivery.number), delivery.trace or ""
            log.exception(
                "a delivery for case %s/%s failed", *case, extra=tracing.log_fields(trace)
            )
            error = "Marina could not send it. The operator's log has the cause."
        finally:
            holds.close()
        link.answer(call_id, Delivered(count, error, unreachable, retry_after, overloaded))
