import pytest

from tests.bpmn import definitions, element, path, process

pytestmark = pytest.mark.asyncio(loop_scope="module")


def paying(name, topic):
    tasks = "".join(element("serviceTask", id, camunda_topic=topic) for id in ("Pay", "Refund"))
    return definitions(process(tasks + path("start Pay end", "start Refund end"), name))


async def test_a_worker_asks_for_tasks_by_their_topic(any_api):
    api = any_api
    for name, topic in ("shop", "payments"), ("bank", "transfers"):
        await api.upload(paying(name, topic))
        await api.launch(name, {})
    assert await api.lease("payments", specification="bank") == []
    leases = await api.lease("payments", limit=10, wait_seconds=5)
    found = {(one["item"]["case"], one["item"]["task"], one["topic"]) for one in leases}
    assert found == {("1", "Pay", "payments"), ("1", "Refund", "payments")}
    assert await api.post("/leases", {"tasks": ["payments"]}) == {"items": []}
    assert len(await api.lease("Pay", "transfers", limit=10, wait_seconds=5)) == 2
