"""The clinic visit, and a laptop to do it on."""

import contextlib

import httpx

from marina.core.commands import CompleteItem
from marina.offline.pages import application
from marina.offline.work_file import WorkFile
from testbed.corpus import ROOT
from testbed.fleet import serving
from testbed.town import Visitor
from tests.rest.api import Api

CLINIC = (ROOT / "examples" / "clinic.yawl").read_bytes()
VISIT = {
    "Look up the client": {"data/identified": "true"},
    "Record the visit": {"data/weight": "61,5", "data/observations": "Cough <mild> & fever"},
    "Plasma HIV-1 RNA": {"data/viral_load": "400"},
    "Stored plasma": {"data/sample": "S-17"},
    "Prescribe": {"data/prescription": "Rest"},
}


async def schedule_visit(town):
    number = await town.launch("<Clinic><client>C-1</client><history>Asthma</history></Clinic>")
    data = "<village>Hilltop</village><visit_date>2030-01-31</visit_date>"
    command = CompleteItem(
        ":Schedule_visit", f"<Schedule_visit>{data}</Schedule_visit>", start=True
    )
    await town.run(number, command)
    await town.settled()
    return number


def api_of(town):
    town.visitors.append(visitor := Visitor(town.fleet.url))
    return Api(town.fleet, town.added, visitor.http)


async def check_out(api, item, path, **wishes):
    checkout = await api.post(f"/items/{item}/checkout", wishes)
    path.write_bytes((await api.send("GET", f"/checkouts/{checkout['id']}/file")).content)
    return f"/checkouts/{checkout['id']}"


class Laptop(Visitor):
    async def open(self, task, position=0):
        await self.get("/")
        links = self.page.xpath("//a[starts-with(span, $task)]/@href", task=f" {task}")
        await self.get(links[position].removeprefix(httpx.URL(self.url).path))

    async def complete(self, task, fields=None, files=None, position=0):
        await self.open(task, position)
        await self.press("Complete", fields, files)
        assert "is complete" in self.text

    async def visit(self, tasks=5, **changes):
        for task, fields in list(VISIT.items())[:tasks]:
            await self.complete(task, {n: changes.get(n[5:], text) for n, text in fields.items()})


@contextlib.asynccontextmanager
async def laptop_with(path, town):
    desk = WorkFile(path, town.fleet.router.sandbox)
    await desk.open()
    async with serving(application(desk, "secret")) as url:
        laptop = Laptop(f"{url}/secret")
        async with laptop.http:
            yield laptop
