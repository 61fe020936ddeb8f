"""Workers without Ray, whose codelets are the test's own functions, and a tenant that uses them."""

import asyncio
import contextlib
from itertools import count

from marina.core import commands
from marina.core.documents import parse
from marina.core.views import CaseView, Reply
from marina_engine.automation.library import BUILT_IN
from marina_engine.automation.worker import run_call
from marina_router.delivery.dispatcher import event_senders
from marina_router.services import cases, erasures, search, specifications
from marina_router.services.codelets import EVENT_SENDERS
from testbed.fleet import eventually
from tests.kernel.driver import ADMIN, document


class ThreadWorkers:
    """A codelet whose name is in `gates` first waits for that event."""

    def __init__(self, cores=2):
        self.codelets = dict(BUILT_IN)
        self.nodes = {"": [cores]}
        self.gates = {}
        self.batches = []
        self.cancelled = []

    def pools(self):
        return self.nodes

    async def refresh(self):
        pass

    async def run(self, calls, demand):
        self.batches.append((calls, demand))
        try:
            if gate := self.gates.get(calls[0].codelet):
                await gate.wait()
            find = self.codelets.__getitem__
            return await asyncio.to_thread(lambda: [run_call(call, find) for call in calls])
        except asyncio.CancelledError:
            self.cancelled += calls
            raise

    @property
    def calls(self):
        return [call for calls, _ in self.batches for call in calls]


class AutomationDriver:
    """One tenant of a fleet, driven through the router's operations."""

    _numbers = count(1)

    def __init__(self, fleet, tenant):
        self.fleet, self.tenant, self.name = fleet, tenant, tenant.name
        self._launched = []

    @classmethod
    @contextlib.asynccontextmanager
    async def opened(cls, fleet):
        name = f"town{next(cls._numbers)}"
        driver = cls(fleet, await fleet.add_tenant(name, codelets=("Own", "Other"), pools=("gpu",)))
        yield driver
        event_senders(fleet.router).update(EVENT_SENDERS)
        for number in driver._launched:
            if not (await driver.view(number)).ended_at:
                await driver.do(number, commands.CancelCase())

    async def _tenant(self):
        return await self.fleet.router.tenant(self.name)

    async def upload(self, *documents):
        for one in documents:
            await self.fleet.upload(self.name, one)

    async def launch(self, uri="Net", **values):
        tenant = await self._tenant()
        command = commands.Launch(document(**values) if values else None)
        specification = specifications.loaded(tenant, uri).id
        number = await cases.launch(tenant, specification, ADMIN, command)
        self._launched.append(number)
        return number

    async def do(self, number, command):
        return (await cases.run(await self._tenant(), number, ADMIN, command, Reply)).reply

    async def erase(self, number):
        await erasures.erase(await self._tenant(), number, ADMIN.name)
        self._launched = [one for one in self._launched if one != number]

    async def view(self, number) -> CaseView:
        return await self.do(number, commands.ReadCase())

    async def until(self, number, condition):
        async def holds():
            await asyncio.sleep(0.02)
            view = await self.view(number)
            return condition(view) and view

        return await eventually(holds, 60)

    async def state(self, number, state):
        return await self.until(number, lambda view: view.state == state)

    async def result(self, number):
        """The texts of the variables, once the case has completed."""
        view = await self.until(number, lambda view: view.ended_at or view.incidents)
        assert view.state == "completed", view.incidents
        return {one.tag: ",".join(one.itertext()) for one in parse(view.data)}

    async def incident(self, number):
        return (await self.until(number, lambda view: view.incidents)).incidents[0]

    async def complete(self, number, task, **values):
        await self.until(number, lambda view: any(item.task == task for item in view.items))
        data = document(**values)
        await self.do(number, commands.CompleteItem(f":{task}", data, start=True, merge=True))

    async def cases_of(self, uri):
        tenant = await self._tenant()
        wanted = search.CaseFilter(specifications=(specifications.loaded(tenant, uri).id,))
        page = await search.find_cases(tenant, wanted, limit=500)
        return sorted(row.number for row in page.rows)
