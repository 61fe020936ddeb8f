"""Writes the files beside it. It runs only on Marina 0.1.0: see docs/testing.md."""

import asyncio
import io
import json
import lzma
import re
import socket
import sqlite3
import subprocess
import tempfile
import time
from pathlib import Path

from engine_node.automation.dispatcher import automation
from marina.backups import back_up, restore_from
from marina.hosting.folder import DataFolder
from router.operations import checking_out, leases
from sqlalchemy.ext.compiler import compiles
from store.nodes import found_installation
from store.schema import DatabaseNow
from tests.offline.field import api_of, laptop_with, schedule_visit
from workflow.commands import CompleteItem

from tests.automation.workers import ThreadWorkers
from tests.corpus import ROOT
from tests.databases import PostgresqlServer
from tests.fleet import KEY, Fleet, eventually, serving
from tests.management.admin import administered
from tests.models import model, net, task
from tests.portal.town import APPLICATION, Town
from tests.rest.test_webhooks import Receiver

HERE = Path(__file__).parent
# All happens on 1 January 2024. What must not be due lasts for two centuries.
BEHIND_MS = time.time_ns() // 10**6 - 1_704_103_200_000
FOR_GOOD_MS = 200 * 365 * 86_400_000
EXAMPLES = ("hello", "complaint", "meeting", "pricing", "nested")
DEADLOCK = model(
    net("Stuck", "start > A; A > B, C; B > D; C > D; D > end", task("A", split="xor"),
        task("D", join="and")),
    uri="stuck",
)  # fmt: skip


def set_clocks_back():
    real = time.time_ns
    time.time_ns = lambda: real() - BEHIND_MS * 10**6
    now = f"(CAST((julianday('now') - 2440587.5) * 86400000 AS integer) - {BEHIND_MS})"
    compiles(DatabaseNow, "sqlite")(lambda *_, **__: now)


def example(name):
    """The meeting's party waits for good, and not for an hour."""
    return (ROOT / "examples" / f"{name}.yawl").read_bytes().replace(b' timeout="3600"', b"")


async def hello_cases(api):
    async def launch(reference, **more):
        return (await api.launch(reference=reference, **more))["id"]

    async def lease(reference):
        await launch(reference)
        return (await api.lease("Check", specification="hello", worker="robot"))[0]["id"]

    await api.post(f"/leases/{await lease('incident')}/fail", {"reason": "Down.", "retries": 0})
    await lease("lease-over")
    poll = leases.Poll
    leases.Poll = lambda **terms: poll(**terms | {"lease_ms": FOR_GOOD_MS})
    held = await lease("leased")
    leases.Poll = poll
    done = await launch("completed")
    await api.post(f"/items/{done}:Check/complete", {"data": {"complete": True}})
    await api.post(f"/items/{done}:Approve/complete", {"data": {"approved": True}})
    await api.post(f"/cases/{await launch('cancelled')}/cancel")
    await api.post(f"/cases/{await launch('suspended')}/suspend")
    await api.call("PATCH", f"/cases/{await launch('corrected')}/data", {"data": {"cost": 590}})
    await api.post(f"/items/{await launch('item-suspended')}:Check/suspend")
    await launch("large", data={"applicant": "Zoë " * 3000, "cost": 1})
    await launch("scheduled", start_at="2224-01-01T00:00:00Z")
    await launch("start-due", start_at="2024-01-02T00:00:00Z")
    return held


async def complaints(api):
    asked = [{"department": one, "question": "Why?"} for one in ("Roads", "Legal")]
    for reference in ("subnets", "timer-due"):
        data = {"citizen": "Ada", "complaint": "The lights are out."}
        case = (await api.launch("complaint", data, reference=reference))["id"]
        questions = {"questions": {"inquiry": asked}}
        await api.post(f"/items/{case}:Register/complete", {"data": questions})
    while (item := (await api.get(f"/cases/{case}"))["items"][0])["task"] not in (
        "Object",
        "Accept",
        "Lapse",
    ):
        data = {"answer": "They are on again."} if item["task"] == "Answer" else {}
        await api.post(f"/items/{item['id']}/complete", {"data": data})


async def portal_cases(town, api, folder):
    clerk = await town.hire("clerk1", "Front office", name="Zoë Clerk")
    await town.upload(example("permit"))
    number = await town.launch(APPLICATION, "draft")
    await clerk.post(f"{next(one for one in await clerk.offered() if f'/{number}' in one)}/start")
    file = {"data/drawings": ("plän.pdf", b"%PDF\0\xff", "application/pdf")}
    await clerk.press("Save draft", {"data/summary": "Half typed"}, file)
    attachment = clerk.page.xpath("string(//*[@name='data/drawings/id']/@value)")

    await town.enrol("nurse1", "Nurse", "Doctor")
    await town.upload(example("clinic"))
    departure = checking_out.Departure.check_out
    checking_out.MOST_HOURS = hours = FOR_GOOD_MS // 3_600_000
    checking_out.Departure.check_out = lambda self, last, _, id: departure(self, last, hours, id)
    checkout = await api.post(f"/items/{await schedule_visit(town)}:Look_up_client/checkout", {})
    path = folder / "visit.offline"
    path.write_bytes((await api.send("GET", f"/checkouts/{checkout['id']}/file")).content)
    async with laptop_with(path, town) as laptop:
        await laptop.visit(3)
    write("visit.offline.xz", path.read_bytes())
    return attachment


async def fill(fleet, admin, folder):
    await fleet.database.write(found_installation, fleet.vault)
    town = Town(fleet, await fleet.add_tenant("ede", title="Ede"))
    api = api_of(town)
    for name in EXAMPLES:
        await api.upload(example(name))
    for version in (b"0.10", b"0.9"):
        numbered = example("hello").replace(b">1.0</version>", b">%s</version>" % version)
        await api.upload(numbered.replace(b"hello", b"versions"))
    (await admin.put("/references/permit", content=example("permit"))).raise_for_status()

    # Tests may not call this address, so nothing leaves them until they name their own.
    receiver, listener = Receiver(failures=10**6), socket.create_server(("127.0.0.2", 0))
    url = f"http://127.0.0.2:{listener.getsockname()[1]}"
    async with serving(receiver, listener, lifespan="off"):
        events = ["case.completed", "case.cancelled"]
        webhook = await api.post("/webhooks", {"url": url, "events": events})
        lease = await hello_cases(api)
        await complaints(api)
        attachment = await portal_cases(town, api, folder)
        await town.upload(DEADLOCK)
        number = await town.launch(reference="deadlocked")
        await town.run(number, CompleteItem(":A", "<A/>", start=True))
        await town.run(number, CompleteItem(":B", "<B/>", start=True))
        await api.launch("meeting", {"key": "house", "offer": 300}, reference="meeting")
        await api.launch("nested", {"quantity": 3}, reference="nested", wait_seconds=30)
        await eventually(lambda: len({one["webhook-id"] for _, one in receiver.heard}) == 4)
        await town.settled()

    paths = ["/people", "/incidents", "/checkouts"]
    cases = await api.all("/cases")
    for case in cases:
        paths += [f"/cases/{case['id']}", f"/cases/{case['id']}/history"]
    facts = {
        "api_key": town.added.api_key,
        "yawl_password": town.added.yawl_password,
        "webhook": {name: webhook[name] for name in ("id", "secret", "events")},
        "webhook_ids": sorted({headers["webhook-id"] for _, headers in receiver.heard}),
        "lease": lease,
        "attachment": attachment,
        "replies": {path: (await api.send("GET", path)).text for path in paths},
    }
    write("facts.json.xz", json.dumps(facts, indent=1).encode())
    print(*sorted((int(one["id"]), one["reference"], one["state"]) for one in cases), sep="\n")
    await town.close()


def write(name, content):
    (HERE / name).write_bytes(lzma.compress(content) if name.endswith(".xz") else content)


async def main(folder):
    url, backup = f"sqlite:///{folder}/marina.db", io.BytesIO()
    (folder / "key").write_text(KEY)
    fleet = Fleet(url, extensions=[automation(ThreadWorkers())])
    async with fleet, administered(fleet) as admin:
        await fill(fleet, admin, folder)
        write("tenant.marina", (await admin.get("/tenants/ede/archive")).content)
        await back_up(DataFolder(folder), url, backup, True, lambda *_: None)
    write("backup.marina", backup.getvalue())
    write("sqlite.sql.xz", "\n".join(sqlite3.connect(folder / "marina.db").iterdump()).encode())
    with PostgresqlServer() as server:
        url = server.new_database()
        await restore_from(DataFolder(folder), url, backup, lambda: None)
        dump = subprocess.check_output([server.programs / "pg_dump", "--no-owner", url])
    # Without the lines that only some versions of PostgreSQL understand.
    write("postgresql.sql.xz", re.sub(rb"(?m)^(SET \w+_timeout|\\(un)?restrict) .*\n", b"", dump))


if __name__ == "__main__":
    set_clocks_back()
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(Path(temporary)))
