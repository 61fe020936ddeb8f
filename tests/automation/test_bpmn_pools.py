"""Pools of one BPMN file talk to each other on a fleet."""

import pytest

from testbed.bpmn import definitions, element, path, process, tasks
from testbed.fleet import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")

MESSAGE, SIGNAL = "<messageEventDefinition/>", '<signalEventDefinition signalRef="hired"/>'


async def launched(driver, uri, count):
    async def found():
        numbers = await driver.cases_of(uri)
        return len(numbers) == count and numbers

    return await eventually(found, 60)


async def test_each_answer_returns_to_the_case_that_asked(driver):
    client = tasks("Ask") + element("intermediateCatchEvent", "Answer", MESSAGE)
    office = element("startEvent", "Request", MESSAGE) + element("endEvent", "Reply", MESSAGE)
    flows = element("messageFlow", "m1", sourceRef="Ask", targetRef="Request")
    flows += element("messageFlow", "m2", sourceRef="Reply", targetRef="Answer")
    await driver.upload(
        definitions(
            element("collaboration", "both", flows),
            process(client + path("start Ask Answer end"), "client", executable=False),
            process(office + tasks("Decide") + path("Request Decide Reply"), "office"),
        )
    )
    first, second = [await driver.launch("client") for _ in range(2)]
    for count, number in enumerate((first, second), 1):
        await driver.complete(number, "Ask")
        offices = await launched(driver, "office", count)
    await driver.complete(offices[1], "Decide")
    assert await driver.result(second) == {"conversation": str(second)}
    assert (await driver.view(first)).state == "running"


@pytest.mark.parametrize("listeners", [(), ("payroll", "facilities")])
async def test_a_signal_launches_all_who_listen_and_may_go_unheard(driver, listeners):
    pools = (
        process(
            element("startEvent", f"{n}_on", SIGNAL) + tasks(f"{n}_A") + path(f"{n}_on {n}_A"), n
        )
        for n in listeners
    )
    hiring = process(element("endEvent", "Tell", SIGNAL) + path("start Tell"), "hiring")
    await driver.upload(definitions(element("signal", "hired", name="Hired"), hiring, *pools))
    await driver.result(await driver.launch("hiring"))
    for name in listeners:
        await launched(driver, name, 1)
