"""Drives a tenant through the router's operations, below any face."""

from marina.core.commands import CompleteItem, Launch, ReadCase
from marina.core.items import SERVICE, Actor
from marina.core.views import CaseView, Reply
from marina.store.cases import locate_case
from marina.store.destinations import DEFAULT_WORKLIST, Destination, Kind, put_destination
from marina_router.delivery.dispatcher import Undelivered, event_senders
from marina_router.services import cases
from testbed.models import model, net, task

CALLER = Actor("admin", SERVICE)
COUNTER = model(
    net(
        "Count",
        "start > Add > Again; Again > Add, end",
        task("Add", inputs={"n": "long"}, starting={"n": "<n>{/Count/n/text()}</n>"}, writes="n"),
        task("Again", empty=True, when={"Add": "/Count/n/text() != '-1'"}),
        locals={"n": "long=0"},
    )
)


class TenantDriver:
    @classmethod
    async def open(cls, fleet, name="ede", document=COUNTER, **settings):
        driver = cls()
        driver.fleet, driver.name = fleet, name
        driver.id = (await fleet.add_tenant(name, **settings)).id
        driver.specification = await fleet.upload(name, document)
        return driver

    async def tenant(self, router=None):
        return await (router or self.fleet.router).tenant(self.name)

    async def launch(self, command=None, router=None):
        tenant = await self.tenant(router)
        return await cases.launch(tenant, self.specification.id, CALLER, command or Launch())

    async def run(self, number, command, once=None, router=None):
        tenant = await self.tenant(router)
        return (await cases.run(tenant, number, CALLER, command, Reply, once)).reply

    async def count_to(self, number, n, once=None):
        return await self.run(
            number, CompleteItem(":Add", f"<Add><n>{n}</n></Add>", start=True), once
        )

    async def view(self, number) -> CaseView:
        return await self.run(number, ReadCase())

    async def place(self, number):
        return await self.fleet.database.read(locate_case, self.id, number)

    async def subscribe(self):
        service = Destination(Kind.SERVICE, DEFAULT_WORKLIST, "http://127.0.0.1:1/unused")
        return await (await self.tenant()).change(put_destination, service)

    async def sql(self, statement):
        def execute(connection):
            result = connection.exec_driver_sql(statement)
            return [tuple(row) for row in result] if result.returns_rows else None

        return await self.fleet.database.write(execute)


class Recipient:
    """Takes the place of the courier for services, and can be made to fail."""

    def __init__(self, fleet):
        self.heard = []
        self.refuses = lambda delivery: False
        self.error = Undelivered("HTTP 500")
        for router in fleet.routers:
            event_senders(router)[Kind.SERVICE] = self

    async def __call__(self, tenant, delivery, specification, history_event):
        if self.refuses(delivery):
            raise self.error
        self.heard.append(
            (delivery.number, history_event.sequence, type(history_event.event).__name__)
        )

    def first_deliveries(self, number):
        return list(dict.fromkeys(one[1:] for one in self.heard if one[0] == number))
