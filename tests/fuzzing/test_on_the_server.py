"""Damaged forms, files and cursors get an answer that blames the sender, and log no error."""

import gzip
import json
import logging
import random
import re

import httpx
import lxml.html
import msgspec
import pytest

from marina.core.limits import NAME_CHARACTERS
from marina.offline.bundle import digest
from testbed.fleet import Fleet
from testbed.models import model, net, offer, task, timer
from testbed.town import APPLICATION, PERMIT, PortalTenant, values_of
from tests.datatypes.kinds import KINDS, SCHEMA
from tests.fuzzing.mutations import as_bytes, damaged_text, damaged_value, odd_text
from tests.fuzzing.test_readers import EXPORT, PEOPLE, damaged_document
from tests.management.admin import administered
from tests.offline.clinic import CLINIC, api_of, check_out, laptop_with, schedule_visit
from tests.rest.api import THOROUGH


@pytest.fixture
async def town(postgresql, caplog):
    """On the database that takes less."""
    async with Fleet(postgresql.migrated_database(), engines=1) as fleet:
        founded = await PortalTenant.found(fleet)
        yield founded
        await founded.close()
    logged = caplog.get_records("call")
    assert [record.getMessage() for record in logged if record.levelno >= logging.ERROR] == []


def chances(rounds):
    return map(random.Random, range(rounds * (15 if THOROUGH else 1)))


def sendable(text):
    return text.encode(errors="replace").decode()


async def test_generated_forms(town):
    variables = {f"v{at}": kind for at, (kind, *_) in enumerate(KINDS)}
    asking = task("A", writes=" ".join(variables))
    await town.upload(model(net("Net", "start > A > end", asking, locals=variables), schema=SCHEMA))
    await town.launch()
    admin = await town.admin()
    [item] = await admin.unassigned()
    await admin.post(f"{item}/start")
    [form] = admin.page.xpath("//form[.//*[starts-with(@name, 'data/')]]")
    sound = values_of(form)
    buttons = [(one.get("name"), one.get("value")) for one in form.xpath(".//button[@name]")]
    buttons = [pair for pair in buttons if pair[0] != "do"] + [("do", "submit")] * 10
    for chance in chances(20):
        fields = sound | dict([chance.choice(buttons)])
        for name in chance.sample(list(fields), 6):
            text = chance.choice([odd_text(chance), damaged_text(fields[name], chance)])
            fields[sendable(chance.choice([name, name, damaged_text(name, chance)]))] = sendable(
                text
            )
        fields.pop("files", None)
        assert await admin.post(item, **fields) < 500


async def forms_within_reach(visitor):
    """One of each kind, by method and path, with its fields and the names of its files."""
    forms, seen, waiting, base = {}, set(), ["/work"], httpx.URL(visitor.url).path
    for path in waiting:
        kind = re.sub(r"\d+|=[^&]*", "", path)
        if kind in seen:
            continue
        seen.add(kind)
        reply = await visitor.http.get(path, follow_redirects=True)
        if "html" not in reply.headers["content-type"]:
            continue
        page = lxml.html.fromstring(reply.text)
        links = page.xpath("//a[starts-with(@href, $base)]/@href", base=base)
        waiting += [link.removeprefix(base) for link in links]
        for form in page.forms:
            named = {one.get("name"): one.get("value", "") for one in form.xpath(".//*[@name]")}
            files = form.xpath(".//*[@type='file']/@name")
            action = (form.action or reply.url.path).removeprefix(base)
            forms[form.method, action] = named | values_of(form), files
    return forms


async def test_every_other_form_of_the_portal(town):
    await town.upload(PERMIT)
    await town.enrol("clerk", "Front office")
    await town.launch(APPLICATION)
    admin = await town.admin()
    forms = await forms_within_reach(admin)
    assert len(forms) > 15
    for (method, path), (sound, files) in forms.items():
        if re.search("logout|account|cancel|remove|unload", path):  # these would end the visit
            continue
        for chance in chances(1):
            odd = {name: sendable(odd_text(chance)) for name in sound if chance.random() < 0.5}
            fields = sound | odd | {name: sound[name] for name in sound.keys() & {"csrf_token"}}
            uploads = {name: ("file", as_bytes(damaged_text(PEOPLE, chance))) for name in files}
            sent = {"params": fields} if method == "GET" else {"data": fields, "files": uploads}
            reply = await admin.http.request(method, path, **sent, follow_redirects=True)
            assert reply.status_code < 500, (path, odd)


async def test_people(town):
    api = api_of(town)
    for chance in chances(20):
        files = [as_bytes(damaged_text(PEOPLE, chance)), damaged_document(EXPORT, chance)]
        assert (await api.send("POST", "/people/import", chance.choice(files))).status_code < 500
    assert await (await town.admin()).get("/people") == 200


async def test_cursors(town):
    await town.upload(PERMIT)
    await town.launch(APPLICATION)
    api, admin = api_of(town), await town.admin()
    lists = "/cases /items /incidents /checkouts /specifications /cases/1/history"
    pages = "/work /work/all /work/unassigned /cases /cases/1/timeline /people /models /checkouts"
    for chance in chances(3):
        odd = [damaged_text("1_1", chance), "9" * 15 + "_1", "1_" + "9" * 15, "0_-" + "9" * 15]
        cursor = sendable(chance.choice(odd))
        for path in lists.split():
            assert (await api.send("GET", path, params={"cursor": cursor})).status_code < 500
        for path in pages.split():
            assert (await admin.http.get(path, params={"after": cursor})).status_code < 500


async def test_offline_files_with_a_fitting_checksum(town, tmp_path):
    await town.upload(CLINIC)
    number, api, path = await schedule_visit(town), api_of(town), tmp_path / "visit"
    await check_out(api, f"{number}:Look_up_client", path)
    async with laptop_with(path, town) as laptop:
        await laptop.visit(3)
    sound = json.loads(path.read_bytes())
    head = {name: sound.pop(name) for name in ("format", "version", "sha256")}
    for chance in chances(20):
        part = chance.choice(["checkout", "work", "work"])
        text = json.dumps(sound | {part: damaged_value(sound[part], chance)}, ensure_ascii=False)
        content = json.loads(sendable(text))
        written = json.dumps(head | content | {"sha256": digest(content)})
        assert (await api.send("POST", "/returns", written)).status_code < 500


def frames_of(archive):
    title, _, rest = gzip.decompress(archive).partition(b"\n")
    frames = []
    while rest:
        end = 4 + int.from_bytes(rest[:4])
        frames.append(msgspec.msgpack.decode(rest[4:end]))
        rest = rest[end:]
    return title + b"\n", frames


async def test_tenant_archives(town):
    await town.upload(PERMIT)
    await town.enrol("clerk", "Front office")
    await town.launch(APPLICATION)
    async with administered(town.fleet) as admin:
        title, frames = frames_of((await admin.get(f"/tenants/{town.added.name}/archive")).content)
        for number, chance in enumerate(chances(15)):
            try:
                bodies = list(map(msgspec.msgpack.encode, damaged_value(frames, chance)))
            except (OverflowError, UnicodeError, TypeError):  # no archive can hold this
                continue
            archive = gzip.compress(title + b"".join(len(b).to_bytes(4) + b for b in bodies))
            reply = await admin.post("/imports", params={"name": f"copy{number}"}, content=archive)
            assert reply.status_code < 500


LONG = "N" + random.Random(0).randbytes(3000).hex()  # too varied for PostgreSQL to compress
WIDE = "N" + "".join(
    map(chr, random.Random(0).sample(range(0x20000, 0x2A000), NAME_CHARACTERS - 1))
)


def timed(when, **locals):
    return model(net("Net", "start > A > B > end", task("A", timer=when), locals=locals))


EXTREMES = {
    "uri": model("start > A > end", uri=LONG, identifier="a"),
    "identifier": model("start > A > end", identifier=LONG),
    "task": model(f"start > {LONG} > end"),
    "longest task": model(net("Net", f"start > {WIDE} > end"), uri=WIDE, identifier=WIDE),
    "net": model(net(LONG, "start > A > end"), uri="a"),
    "role": model(net("Net", "start > A > end", task("A", resourcing=offer(LONG)))),
    "codelet": model(net("Net", "start > A > end", task("A", codelet=LONG))),
    "service": model(net("Net", "start > A > end", task("A", service=f"http://[{LONG}"))),
    "version": model("start > A > end", version="999999999.999999999"),
    "late": timed(timer(expiry="9" * 19)),
    "early": timed(timer(expiry="-" + "9" * 19)),
    "long": timed(timer(f"P{'9' * 30}Y")),
    "back": timed(timer("-P9999Y")),
    "workdays": timed(timer("P99999999D", workdays=True)),
    "digits": timed(timer(f"PT{'9' * 5000}S")),
    "variable": timed(
        timer(variable="t"),
        t="YTimerType=<trigger>OnEnabled</trigger><expiry>9999-12-31T23:59:59-14:00</expiry>",
    ),
}


async def test_a_model_with_extreme_values_is_refused_or_runs(town):
    api, admin, ran = api_of(town), await town.admin(), 0
    for name, document in EXTREMES.items():
        uploaded = await api.send("POST", "/specifications", document)
        if uploaded.status_code == 422:
            continue
        named = uploaded.json()["items"][0]["id"]
        launched = await api.send("POST", "/cases", {"specification": named})
        assert launched.status_code in (201, 413, 422), (name, launched.text[:300])
        if launched.is_success:
            case, ran = f"/cases/{launched.json()['id']}", ran + 1
            await town.settled()
            for path in ("/items", "/incidents", case, f"{case}/history", f"{case}/xes"):
                assert (await api.send("GET", path)).status_code == 200, (name, path)
            for path in ("/work/all", "/cases", case, f"{case}/timeline"):
                assert await admin.get(path) == 200, (name, path)
            await api.post(f"{case}/cancel")
        await api.send("DELETE", f"/specifications/{named}")
    assert ran > 3
