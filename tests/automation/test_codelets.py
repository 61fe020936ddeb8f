"""Codelets on real engines and routers, with threads for workers."""

import asyncio
import gc
import time

import pytest
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from marina.core import commands
from marina.core.items import SERVICE, Actor, Status
from marina.core.views import Items
from marina.protocol.messages import MoveCases
from marina.store.destinations import DEFAULT_WORKLIST, Destination, Kind, put_destination
from marina_engine.automation.jobs import CodeletAttempt
from marina_router.services.cases import run
from marina_router.services.people import import_file, organisation_of
from marina_router.services.work import actor_of
from testbed.fleet import eventually, serving
from testbed.models import model, net, task, timer
from testbed.shapes import many, single
from tests.automation.workers import AutomationDriver
from tests.kernel.driver import listed

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_a_codelet_gets_typed_inputs_and_gives_outputs(driver, workers):
    workers.codelets["Own"] = lambda call: {"x": call.inputs["x"] + 1, "undeclared": 0}
    await driver.upload(single("Own", reads="x", variables={"x": "long=41"}))
    number = await driver.launch()
    assert (await driver.result(number))["x"] == "42"
    assert [(call.tenant, call.item) for call in workers.calls] == [
        (driver.name, f"{number}.1:Run")
    ]


async def test_a_job_that_waits_keeps_no_large_data_and_still_gets_it(driver, workers):
    workers.codelets["Own"] = lambda call: {"x": str(len(call.inputs["x"]))}
    workers.gates["Own"] = asyncio.Event()
    await driver.upload(single("Own", reads="x", variables={"x": f"string={'a' * 50_000}"}))
    numbers = [await driver.launch() for _ in range(3)]
    jobs = [
        one for one in gc.get_objects() if type(one) is CodeletAttempt and one.tenant == driver.name
    ]
    assert [job.item.data for job in jobs] == [None] * 3
    workers.gates["Own"].set()
    assert [(await driver.result(number))["x"] for number in numbers] == ["50000"] * 3


async def test_an_automated_task_without_a_codelet_completes_after_its_timer(driver):
    await driver.upload(single("", automated=True, reads="x", timer=timer("PT0.05S")))
    assert (await driver.result(await driver.launch()))["x"] == "0"


async def test_an_automated_task_that_names_a_service_is_left_for_it_or_a_worker(driver):
    await driver.upload(single("", automated=True, service="urn:robots"))
    (item,) = (await driver.view(await driver.launch())).items
    assert (item.status, item.holder) == (Status.ENABLED, "")


@pytest.mark.parametrize("codelet", ["Nonsense", "ShellExecution", "Installed"])
async def test_a_codelet_that_is_unknown_or_not_allowed_is_a_clear_incident(
    driver, workers, codelet
):
    workers.codelets["Installed"] = lambda call: {"x": 1}
    await driver.upload(single(codelet))
    assert f'no codelet "{codelet}"' in (await driver.incident(await driver.launch())).message
    assert not workers.calls


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ({"timeout": "soon"}, 'must be a number from 0.001 to 31,622,400, but is "soon"'),
        ({"pool": "gpu", "retries": "0"}, 'No node of the pool "gpu"'),
        ({"cores": "3", "retries": "0"}, "asks for 3 cores"),
    ],
)
async def test_what_cannot_run_says_why(driver, attributes, reason):
    await driver.upload(single("Own", attributes=attributes))
    assert reason in (await driver.incident(await driver.launch())).message


async def test_retries_end_in_an_incident_that_can_be_retried(driver, workers):
    workers.codelets["Own"] = lambda call: 1 / 0
    await driver.upload(single("Own", attributes={"retries": "2", "backoff": "0.01"}))
    number = await driver.launch()
    incident = await driver.incident(number)
    assert "ZeroDivisionError" in incident.message
    assert [call.attempt for call in workers.calls] == [1, 2, 3]
    workers.codelets["Own"] = lambda call: {"x": 5}
    await driver.do(number, commands.RetryIncident(incident.serial))
    assert (await driver.result(number))["x"] == "5"


async def test_cancelling_a_case_stops_its_codelet(driver, workers):
    workers.gates["Own"] = asyncio.Event()
    await driver.upload(single("Own"))
    number = await driver.launch()
    await eventually(lambda: workers.calls)
    await driver.do(number, commands.CancelCase())
    await eventually(lambda: workers.cancelled)


async def test_an_automated_task_that_was_running_at_shutdown_resumes(any_office, workers):
    workers.codelets["Own"] = lambda call: {"item": call.inputs["item"] * 2}
    workers.gates["Own"] = gate = asyncio.Event()
    await any_office.upload(many())
    number = await any_office.launch(items=listed(1, 2, 3))
    await eventually(lambda: workers.calls)
    await any_office.fleet.stop()
    gate.set()
    await any_office.fleet.start()
    assert (await any_office.result(number))["results"] == "2,4,6"


async def test_a_codelet_follows_its_case_to_another_engine(driver, workers):
    workers.codelets["Own"] = lambda call: {"x": 1}
    workers.gates["Own"] = gate = asyncio.Event()
    await driver.upload(single("Own"))
    number, router = await driver.launch(), driver.fleet.router
    await eventually(lambda: workers.calls)
    source = router.places[driver.tenant.id, number].engine_id
    (target,) = driver.fleet.engines.keys() - {source}
    assert (await router.engines.call(source, MoveCases(target, 10, driver.tenant.id))).count == 1
    await eventually(lambda: workers.cancelled)
    gate.set()
    assert (await driver.result(number))["x"] == "1"


async def test_short_instances_are_batched_and_joined_in_split_order(driver, workers):
    workers.codelets["Own"] = lambda call: call.inputs
    await driver.upload(many())
    result = await driver.result(await driver.launch(items=listed(*range(300))))
    assert result["results"] == ",".join(map(str, range(300)))
    assert len(workers.calls) == 300 > len(workers.batches)


async def test_a_tenant_whose_codelets_fill_every_core_does_not_stop_another(driver, workers):
    workers.gates["Own"] = asyncio.Event()
    workers.codelets["Other"] = lambda call: {"x": 1}
    await driver.upload(many())
    for _ in range(4):  # on both engines
        await driver.launch(items=listed(*range(20)))
    async with AutomationDriver.opened(driver.fleet) as neighbour:
        await neighbour.upload(single("Other"))
        assert (await neighbour.result(await neighbour.launch()))["x"] == "1"
    assert sum(calls[0].tenant == driver.name for calls, _ in workers.batches) <= 4


async def test_the_critical_path_goes_first(driver, workers):
    workers.nodes[""] = [1]
    workers.codelets["Own"] = lambda call: None
    robots = [task(name, codelet="Own") for name in ("Brief", "Long", "Longer", "Longest")]
    ends = task("Fork", empty=True), task("Join", empty=True, join="and")
    flows = "start > Fork > Brief > Join > end; Fork > Long > Longer > Longest > Join"
    await driver.upload(model(net("Net", flows, *robots, *ends)))
    await driver.result(await driver.launch())
    assert workers.calls[0].item.endswith(":Long")


async def test_a_task_runs_in_its_pool_with_its_cores(driver, workers):
    workers.nodes["gpu"] = [4]
    workers.codelets["Own"] = lambda call: {"x": call.cores}
    await driver.upload(single("Own", attributes={"pool": "gpu", "cores": "3"}))
    assert (await driver.result(await driver.launch()))["x"] == "3"
    assert [(demand.pool, demand.cores) for _, demand in workers.batches] == [("gpu", 3)]


async def test_a_pool_is_closed_to_a_tenant_until_the_operator_allows_it(driver, workers):
    workers.nodes["vault"] = [1]
    workers.codelets["Own"] = lambda call: {"x": 1}
    await driver.upload(single("Own", attributes={"pool": "vault"}))
    number = await driver.launch()
    incident = await driver.incident(number)
    assert 'no pool "vault" for this tenant' in incident.message
    assert not workers.calls
    await driver.fleet.change_settings(driver.tenant.id, pools=("vault",))
    await driver.do(number, commands.RetryIncident(incident.serial))
    assert (await driver.result(number))["x"] == "1"


async def test_a_default_worklist_keeps_automated_tasks_until_the_tenant_says_otherwise(
    driver, workers
):
    async def accept(scope, receive, send):
        await PlainTextResponse("<success/>")(scope, receive, send)

    workers.codelets["Own"] = lambda call: {"x": 1}
    async with serving(accept, lifespan="off") as url:
        router, worklist = driver.fleet.router, Destination(Kind.SERVICE, DEFAULT_WORKLIST, url)
        await (await router.tenant(driver.name)).change(put_destination, worklist)
        await driver.upload(single("Own"))
        number = await driver.launch()
        assert [item.status for item in (await driver.view(number)).items] == [Status.ENABLED]
        await driver.fleet.change_settings(driver.tenant.id, run_automated_tasks=True)
        assert (await driver.result(number))["x"] == "1"


async def test_a_wait_keeps_its_deadline_over_a_restart(driver):
    await driver.upload(single("Wait", "", attributes={"seconds": "0.5"}))
    number = await driver.launch()
    await driver.fleet.restart()
    view = await driver.state(number, "completed")
    assert view.ended_at - view.started_at >= 500


async def test_the_codelets_of_yawl_go_by_their_own_names(driver):
    package = "org.yawlfoundation.yawl.resourcing.codelets."
    robots = [
        task("Add", codelet="ExampleCodelet", reads="a b", writes="c"),
        task("Query", codelet=package + "XQueryEvaluator", reads="query c", writes="result"),
        task("Rest", codelet=package + "RandomWait", reads="interval max", writes="waitTime"),
        task("Ask", codelet="ItemMetaData", writes="caseID"),
        task("Who", codelet="UsersWithRole", reads="rolename", writes="userids"),
        task("About", codelet="ParticipantInfo", reads="userid", writes="roles"),
    ]
    variables = {"a": "long=2", "b": "long=3", "c": "long", "query": "string=/Query/c * 2"}
    variables |= {"interval": "string=S", "max": "long=0", "waitTime": "long"}
    variables |= {"rolename": "string=Clerk", "userid": "string=clerk1"}
    variables |= dict.fromkeys(("result", "caseID", "userids", "roles"), "string")
    flows = " > ".join(["start", *(robot.id for robot in robots), "end"])
    await driver.upload(model(net("Net", flows, *robots, locals=variables)))
    router = driver.fleet.router
    people = b"login,roles\nclerk1,Clerk\nclerk2,Clerk\nchief1,Chief\n"
    await import_file(await router.tenant(driver.name), people)
    number = await driver.launch()
    result = await driver.result(number)
    assert [result[name] for name in ("result", "waitTime", "caseID", "userids", "roles")] == [
        *("10", "0", str(number), "clerk1,clerk2", "Clerk")
    ]


async def test_codelets_name_who_completed_a_task_and_who_holds_a_position(driver):
    who = task("Who", codelet="TaskCompleterInfo", reads="taskName", writes="name userid")
    desk = task("Desk", codelet="UsersWithPosition", reads="positionname", writes="userids")
    variables = {"taskName": "string=Check", "positionname": "string=Desk"}
    variables |= dict.fromkeys(("name", "userid", "userids"), "string")
    flows = "start > Check > Who > Desk > end"
    await driver.upload(model(net("Net", flows, who, desk, locals=variables)))
    router = driver.fleet.router
    people = b"login,name,positions\nclerk2,Two,Desk\nclerk1,One,Desk\nchief1,Chief,Head\n"
    await import_file(await router.tenant(driver.name), people)
    tenant = await router.tenant(driver.name)
    clerk = (await organisation_of(tenant)).person("clerk2")
    by_clerk, by_service = await driver.launch(), await driver.launch()
    check_in = commands.CompleteItem(":Check", None, start=True, merge=True)
    await run(tenant, by_clerk, actor_of(clerk), check_in, Items)
    result = await driver.result(by_clerk)
    assert [result[n] for n in ("name", "userid", "userids")] == ["Two", "clerk2", "clerk1,clerk2"]
    await run(tenant, by_service, Actor("service", SERVICE), check_in, Items)
    assert 'Nobody has completed a task "Check"' in (await driver.incident(by_service)).message


HIERARCHY = b"""<orgdata><participants>
<participant><userid>chief1</userid><positions><position>P1</position></positions></participant>
<participant><userid>head1</userid><positions><position>P2</position></positions></participant>
<participant><userid>clerk1</userid><positions><position>P3</position></positions></participant>
</participants><positions>
<position id="P3"><title>Desk</title><reportstoid>P2</reportstoid></position>
<position id="P2"><title>Head</title><reportstoid>P1</reportstoid></position>
<position id="P1"><title>Chief</title></position>
</positions></orgdata>"""


async def test_codelets_tell_who_reports_to_whom(driver):
    router = driver.fleet.router
    await import_file(await router.tenant(driver.name), HIERARCHY)
    below = task("Below", codelet="DirectReports", reads="positionname", writes="directreportids")
    above = task("Above", codelet="SupervisorInfo", reads="userid", writes="supervisorid")
    answers = dict.fromkeys(("directreportids", "supervisorid"), "string")
    variables = {"inputs": {"positionname": "string", "userid": "string"}, "locals": answers}
    await driver.upload(model(net("Net", "start > Below > Above > end", below, above, **variables)))
    result = await driver.result(await driver.launch(positionname="Chief", userid="clerk1"))
    assert (result["directreportids"], result["supervisorid"]) == ("head1", "head1")
    incident = await driver.incident(await driver.launch(positionname="Desk", userid="chief1"))
    assert '"chief1" reports to nobody' in incident.message


def calling(url, body="a &amp; b", **attributes):
    variables = {"body": f"string={body}", "response": "string"}
    attributes = {"url": url, "backoff": "0.01", **attributes}
    return single("Http", "response", variables, reads="body", attributes=attributes)


async def test_an_http_call_is_repeated_under_one_key_until_it_succeeds(driver):
    keys = []

    async def flaky(scope, receive, send):
        request = Request(scope, receive)
        keys.append(request.headers["idempotency-key"])
        reply = PlainTextResponse(b"<" + await request.body(), 200 if len(keys) > 1 else 503)
        await reply(scope, receive, send)

    async with serving(flaky, lifespan="off") as url:
        await driver.upload(calling(url))
        assert (await driver.result(await driver.launch()))["response"] == "<a & b"
    assert len(keys) == 2 and len(set(keys)) == 1


async def test_an_http_call_writes_and_reads_the_declared_charsets(driver):
    async def echo(scope, receive, send):
        body = await Request(scope, receive).body()
        await Response(body, media_type="text/plain; charset=ISO-8859-1")(scope, receive, send)

    async with serving(echo, lifespan="off") as url:
        await driver.upload(calling(url, "Zoë", contentType="text/plain; charset=ISO-8859-1"))
        assert (await driver.result(await driver.launch()))["response"] == "Zoë"


async def test_an_http_response_that_is_not_text_is_an_incident(driver):
    async with serving(Response(b"Zo\xeb"), lifespan="off") as url:
        await driver.upload(calling(url))
        assert "it is not UTF-8" in (await driver.incident(await driver.launch())).message


async def test_an_http_call_is_not_repeated_before_retry_after(driver):
    times = []

    async def busy(scope, receive, send):
        times.append(time.monotonic())
        status, headers = [(503, {}), (429, {"Retry-After": "1"}), (200, {})][len(times) - 1]
        await Response("done", status, headers)(scope, receive, send)

    async with serving(busy, lifespan="off") as url:
        await driver.upload(calling(url))
        assert (await driver.result(await driver.launch()))["response"] == "done"
    assert times[2] - times[1] > 0.99


async def test_an_http_call_may_not_go_to_a_port_of_marina(driver):
    await driver.upload(calling(f"{driver.fleet.url}/healthz"))
    assert "one of Marina's own" in (await driver.incident(await driver.launch())).message
