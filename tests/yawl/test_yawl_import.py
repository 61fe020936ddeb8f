import asyncio
import json
import re
from urllib.parse import parse_qsl

import pytest
from lxml import etree
from starlette.requests import Request
from starlette.responses import Response
from typer.testing import CliRunner

from marina.cli.main import build
from marina.core.reader import read_specifications
from marina.core.refusals import Refusal
from marina.store.secrets import yawl_digest
from marina.store.tenants import Quotas
from marina_router.yawl import clients
from testbed.corpus import YAWL, needs_shared
from testbed.fleet import serving
from testbed.models import instances, list_type, model, net, task, timer
from tests.yawl.calling import Caller, failed, id_of, named, shares_a_fleet, tree
from tests.yawl.examples import ORDER, ORDER_DATA, REVIEWS, VOTERS, VOTES
from tests.yawl.recordings import lines_of, normal, specification_text

pytestmark = shares_a_fleet


@pytest.fixture(autouse=True)
def sources_show_passwords_as_yawl_does(monkeypatch):
    def as_stored(tenant, name, sealed):
        return sealed and tenant.router.vault.unseal(sealed)

    monkeypatch.setattr(clients, "shown_password", as_stored)


def import_yawl(source, password, caller, *options):
    passwords = ["--source-password", password, "--password", caller.tenant.yawl_password]
    arguments = ["import-yawl", source, caller.url, *passwords, *options]
    return asyncio.to_thread(CliRunner().invoke, build(), arguments)


async def half_finished(source):
    await source.start(VOTES, f"<Votes>{VOTERS}</Votes>")
    await source.finish("1:Vote", "<Vote><item>yes</item></Vote>")
    await source.do("suspend", workItemID=await source.check_out("1.2:Vote"))
    await source.launch(await source.upload(REVIEWS), f"<Reviews>{VOTERS}</Reviews>", caseid="40")
    await source.finish("40.1:Read", "<Read><item>read</item></Read>")
    await source.do("createAccount", "ia", userID="clerk1", password=yawl_digest("resource"))
    await source.do("createAccount", "ia", userID="clerk2", password=yawl_digest("her own"))


def finish_import(caller):
    arguments = ["finish-import", caller.url, "--password", caller.tenant.yawl_password]
    return asyncio.to_thread(CliRunner().invoke, build(), arguments)


def new_password(result, name):
    return re.search(rf"(?m)^{name} has .* Its new password is (\w+)$", result.stdout)[1]


async def test_an_engine_is_copied_and_its_cases_go_on(caller, service, other_service):
    source = await Caller.of_new_tenant(caller.fleet, caller.http)
    await half_finished(source)
    await source.register(other_service.url)
    arguments = (source.url, source.tenant.yawl_password, caller)
    arguments += ("--move-url", f"{other_service.url}={service.url}")

    dry = await import_yawl(*arguments, "--dry-run")
    assert "cases: 2 copied" in dry.stdout, dry.output
    assert await caller.do("getList", "ia") + await caller.do("getYAWLServices", "ia") == ""

    first = await import_yawl(*arguments)
    assert first.exit_code == 0, first.output
    assert "clerk1 has a password that YAWL ships with" in first.stdout
    exports = [await one.do("exportAllCaseStates") for one in (source, caller)]
    assert normal(exports[0]) == normal(exports[1])
    assert "1.2:Vote is suspended" in first.stdout
    assert failed(await caller.connect("clerk1", "resource"))
    assert not failed(await caller.connect("clerk1", new_password(first, "clerk1")))
    assert not failed(await caller.connect("clerk2", "her own"))
    assert "The tenant is running." in (await finish_import(caller)).stdout
    await caller.do("unsuspend", workItemID="1.2:Vote")
    await caller.do("checkin", workItemID="1.2:Vote", data="<Vote><item>no</item></Vote>")
    assert "<item>yes</item><item>no</item>" in (await service.hears("CaseCompleted 1"))["casedata"]

    await source.launch(named("Votes"), f"<Votes>{VOTERS}</Votes>", caseid="20")
    late = await import_yawl(*arguments)
    assert "1 copied" in late.stdout
    assert await caller.do("isTenantHeld", "ia") == "false"

    second = await import_yawl(*arguments)
    assert second.exit_code == 0, second.output
    assert "copied" not in second.stdout
    assert await caller.items("1") == {}
    assert await caller.start(ORDER, ORDER_DATA) == "41"


@pytest.mark.parametrize("released_by", ["the command", "the worklist's login"])
async def test_an_imported_tenant_is_held_until_its_services_have_switched(
    caller, service, other_service, released_by
):
    source = await Caller.of_new_tenant(caller.fleet, caller.http)
    await source.do("holdTenant", "ia")  # which keeps the overdue timer for the copy
    await source.register(other_service.url, password="resource")
    overdue = model(net("Timed", "start > Wait > Late > end", task("Wait", timer=timer(expiry=9))))
    await source.start(overdue)
    moved = ("--move-url", f"{other_service.url}={service.url}")
    result = await import_yawl(source.url, source.tenant.yawl_password, caller, *moved)
    assert "The tenant is held" in result.stdout, result.output
    await caller.start(ORDER, ORDER_DATA)

    running = await Caller.of_new_tenant(caller.fleet, caller.http)
    await running.register(other_service.url)
    await running.start(overdue)
    for _ in caller.fleet.engines:
        await other_service.hears(f"TimerExpiry {await running.launch(named('Timed'))}:Wait")
    assert (await caller.items("1"), service.heard) == ({"1:Wait": "Enabled"}, [])

    if released_by == "the command":
        await finish_import(caller)
        assert service.heard[0] == "EngineInitialised"
    else:
        await caller.connect("DefaultWorklist", new_password(result, "DefaultWorklist"))
    await service.hears("ItemEnabled 1:Late")
    await service.hears("ItemEnabled 2:Check")


async def test_new_cases_do_not_get_the_numbers_of_cases_that_ended_in_yawl(caller):
    source = await Caller.of_new_tenant(caller.fleet, caller.http)
    await source.start(ORDER, ORDER_DATA)
    await source.launch(await source.upload(VOTES), f"<Votes>{VOTERS}</Votes>", caseid="70")
    await source.do("cancelCase", caseID="70")
    await source.do("unload", "ia", **named("Votes"))
    arguments = (source.url, source.tenant.yawl_password, caller)

    assert "numbered after 70." in (await import_yawl(*arguments, "--dry-run")).stdout
    assert (
        "numbered after 90."
        in (await import_yawl(*arguments, "--dry-run", "--last-case=90")).stdout
    )
    await import_yawl(*arguments)
    assert await caller.launch(named("Order"), ORDER_DATA) == "71"
    await import_yawl(*arguments)
    assert await caller.launch(named("Order"), ORDER_DATA) == "72"
    assert failed(await caller.call("ia", "skipCaseNumbers", lastCaseID=str(10**14)))


async def test_a_dry_run_finds_what_the_real_run_does(caller, service):
    def left_behind(result):
        return re.findall(r"(?m)^Not carried: (.*?):", result.stdout)

    source = await Caller.of_new_tenant(caller.fleet, caller.http)
    await source.register(service.url, "barred")
    await source.upload(ORDER)
    for _ in range(4):
        await source.launch(named("Order"), ORDER_DATA)
    await source.start(VOTES, f"<Votes>{VOTERS}</Votes>")
    await source.upload(REVIEWS)
    # Under the same id and version, the tenant has a model that case 5 does not fit.
    await caller.upload(model(net("Votes", "start > Other > end")))
    quotas = Quotas(specifications=2, open_cases_per_specification=3)
    await caller.fleet.change_settings(caller.tenant.id, quotas=quotas)
    arguments = (source.url, source.tenant.yawl_password, caller)
    arguments += ("--move-url", f"{service.url}=file:///ib")

    dry = await import_yawl(*arguments, "--dry-run")
    expected = ["specification Reviews version 0.1", "service barred", "case 4", "case 5"]
    assert (dry.exit_code, left_behind(dry)) == (1, expected), dry.output
    assert await caller.do("isTenantHeld", "ia") == "false"
    assert left_behind(await import_yawl(*arguments)) == expected


async def test_what_cannot_be_carried_is_named_and_the_rest_is_copied(caller):
    source = await Caller.of_new_tenant(caller.fleet, caller.http)
    await half_finished(source)
    await caller.start(ORDER, ORDER_DATA)
    result = await import_yawl(source.url, source.tenant.yawl_password, caller)
    assert result.exit_code == 1
    assert "Not carried: case 1: the tenant has another case with that number." in result.stdout
    assert "its items leave the worklists" in result.stdout
    assert await caller.items("1") == {"1:Check": "Enabled"}
    assert await caller.items("40") == {"40.2:Read": "Enabled"}


async def test_a_finished_subnet_without_results_still_counts_towards_the_threshold(caller):
    review = task("Review", subnet="One", instances=instances("voters", threshold=2))
    root = net("Two", "start > Review > end", review, inputs={"voters": "List"})
    one = net("One", "start > Read > end", inputs={"item": "string"})
    three = "<item>a</item>" * 3
    await caller.start(model(root, one, schema=list_type()), f"<Two><voters>{three}</voters></Two>")
    await caller.finish("1.1:Read")
    exported = etree.fromstring(await caller.do("exportCaseState", caseID="1"))
    (as_yawl_marks_it,) = exported.xpath("//identifier[@id='1.1']/locations")
    etree.SubElement(as_yawl_marks_it, "location").text = "mi_complete[CompositeTask:Review]"
    copy = re.sub(r'(?<=id[=>])("?)1\b', r"\g<1>2", etree.tostring(exported, encoding="unicode"))
    await caller.do("importCases", xml=copy)
    await caller.finish("2.2:Read")
    assert await caller.items("2") == {}


async def test_a_wrong_password_or_address_gets_one_clear_line(caller):
    for source, words in ((caller.url, "incorrect password"), (caller.fleet.url, "HTTP 404")):
        result = await import_yawl(source, "wrong", caller)
        assert isinstance(result.exception, Refusal)
        assert words in result.exception.message


class RecordedYawl:
    """Serves the recorded cases, and their specifications as YAWL would."""

    def __init__(self, recorded):
        self.cases, self.documents = {}, {}
        for line in recorded:
            trace = json.loads((YAWL / "traces" / line["trace"]).read_text())
            case = etree.fromstring(line["replies"]["getCaseState"])[0].get("caseID")
            self.cases[case] = line | {"steps": trace["runs"][line["run"]]["steps"]}
            document = specification_text(trace["spec"])
            self.documents[read_specifications(document)[0].uri] = document

    async def __call__(self, scope, receive, send):
        form = dict(parse_qsl((await Request(scope, receive).body()).decode()))
        await Response(self.reply(form).encode(), media_type="text/xml")(scope, receive, send)

    def reply(self, form):
        if form["action"] == "getAllSpecifications":
            return "<failure>Database connection is disabled.</failure>"
        if "caseID" in form:
            return self.cases[form["caseID"]]["replies"][form["action"]]
        models = (read_specifications(document)[0] for document in self.documents.values())
        content = {
            "connect": ["a handle"],
            "getSpecificationPrototypesList": (
                f"<specificationData><uri>{one.uri}</uri><id>{one.identifier or one.uri}</id>"
                f"<specversion>{one.version}</specversion></specificationData>"
                for one in models
            ),
            "getSpecification": [self.documents.get(form.get("specuri"), "")],
            "getAllRunningCases": (f"<caseID>{case}</caseID>" for case in self.cases),
        }
        return f"<response>{''.join(content.get(form['action'], []))}</response>"


def without_finished_subnets(reply):
    root = etree.fromstring(reply)
    finished = "//internalCondition[starts-with(@id, 'mi_complete[CompositeTask')]"
    for part in root.xpath(f"{finished} | //identifier[. = {finished}/identifier]"):
        part.getparent().remove(part)
    return etree.tostring(root, encoding="unicode")


def canonical(data):
    data[:] = sorted(data, key=lambda variable: variable.tag)
    return etree.canonicalize(etree.tostring(data, encoding="unicode"), strip_text=True)


async def observe(caller, case):
    """The ids of the case's items, and its state as a recorded run gives it."""
    rows = []
    for item in tree(await caller.do("getWorkItemsWithIdentifier", idType="case", id=case)):
        path = [int(number) for number in item.findtext("caseid").split(".")[1:]]
        data = "".join(map(canonical, item.findall("data/*")))
        rows.append(
            ([item.findtext("taskid"), item.findtext("status"), len(path), data], path, id_of(item))
        )
    rows.sort()
    data = await caller.call("ib", "getCaseData", caseID=case)
    state = {
        "items": [row[0] for row in rows],
        "data": None if failed(data) else canonical(tree(data)[0]),
    }
    return [row[2] for row in rows], state


@needs_shared
async def test_each_recorded_case_is_imported_and_finishes_its_run(caller):
    yawl = RecordedYawl(lines_of("cases-in-flight.jsonl"))
    async with serving(yawl, lifespan="off", interface="asgi3") as url:
        result = await import_yawl(f"{url}/yawl", "YAWL", caller)
    assert result.exit_code == 0, result.output
    assert "that YAWL has used with --last-case" in result.stdout
    assert "cases: 11 copied" in result.stdout
    assert result.stdout.count("does not export its value") == 1
    for case, recorded in yawl.cases.items():
        for action in ("getCaseState", "getCaseData"):
            reply = f"<response>{await caller.do(action, caseID=case)}</response>"
            expected = without_finished_subnets(recorded["replies"][action])
            assert normal(reply) == normal(expected), (case, action)
        ids, state = await observe(caller, case)
        assert state == recorded["steps"][recorded["after_step"]]["after"]
        for step in recorded["steps"][recorded["after_step"] + 1 :]:
            named = {"workItemID": ids[step["item"]]} if "item" in step else {"caseID": case}
            reply = await caller.call("ib", step["action"], **step.get("fields", {}), **named)
            assert failed(reply) == ("refused" in step), (case, step, reply)
            ids, state = await observe(caller, case)
            expected = step.get("after", state)
            if f"Note: {case}." in result.stdout:  # an added instance's value is in no reply
                for item in (*state["items"], *expected["items"]):
                    item.pop()
            assert state == expected, (case, step["action"])
        assert state["data"] is None
