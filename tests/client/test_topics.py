"""A worker's functions are found by a BPMN task's topic, as well as by its id."""

from marina import Worker
from testbed.bpmn import definitions, element, path, process


def test_a_function_does_all_tasks_of_its_topic_unless_one_has_its_own(client):
    topics = {"Pay": "payments", "Refund": "payments", "Tip": "payments", "Tell": "mail"}
    tasks = "".join(element("serviceTask", id, camunda_topic=one) for id, one in topics.items())
    document = definitions(process(tasks + path("start Pay Refund Tip Tell end"), "shop"))
    client.specifications.upload(document.encode())
    worker, done = Worker(client), []
    for name in ("payments", "Tip", "mail"):
        worker.task(name)(lambda job, name=name: done.append((job.item.task, name)))
    with worker:
        case = client.cases.launch("shop", {})
        assert client.cases.wait(case.id, timeout_seconds=60).state == "completed"
    assert done == [("Pay", "payments"), ("Refund", "payments"), ("Tip", "Tip"), ("Tell", "mail")]
