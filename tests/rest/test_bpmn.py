import pytest

from testbed.bpmn import definitions, element, path, process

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


async def test_a_changed_file_becomes_the_next_version(api):
    def drawn(task, tag=""):
        document = definitions(process(element("userTask", task) + path(f"start {task}"), "claim"))
        return document.replace('id="claim"', f'id="claim" camunda:versionTag="{tag}"')

    files = [drawn("A"), drawn("B"), drawn("C", "2"), drawn("D", "2"), drawn("A")]
    for document, version in zip(files, ["0.1", "0.2", "2.0", "2.1", "2.2"], strict=True):
        assert (await api.upload(document))["version"] == version
        again = await api.post("/specifications", document, 409)
        assert f"version {version} is already loaded" in again["detail"]
    assert (await api.send("GET", "/specifications/claim/source")).text == drawn("A")
    assert "<version>2.2<" in (await api.send("GET", "/specifications/claim/document")).text
    assert [item["task"] for item in (await api.launch("claim", {}))["items"]] == ["A"]
