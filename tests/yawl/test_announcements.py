import socket

from testbed.fleet import eventually
from testbed.models import model, net, task
from testbed.shapes import single
from tests.yawl.calling import Service, failed, shares_a_fleet, tree
from tests.yawl.examples import CHECKED, ORDER, ORDER_DATA

pytestmark = shares_a_fleet


def with_custom_task(url):
    return model(
        net(
            "Mail",
            "start > Both > Send, File > end",
            task("Both", empty=True),
            task("Send", service=url),
        )
    )


async def test_a_case_is_announced_in_order_with_rising_sequence_numbers(caller, worklist):
    case = await caller.start(ORDER, ORDER_DATA)
    await caller.finish(f"{case}:Check", CHECKED)
    await caller.finish(f"{case}:Ship")
    completed = await worklist.hears("CaseCompleted 1")
    assert worklist.heard == [
        "CaseStarted 1",
        *("ItemEnabled 1:Check", "Is parent 1:Check", "Executing 1.1:Check", "Complete 1.1:Check"),
        *("ItemEnabled 1:Ship", "Is parent 1:Ship", "Executing 1.2:Ship", "Complete 1.2:Ship"),
        "CaseCompleted 1",
    ]
    assert completed["casedata"].endswith("<Order><note>fine</note></Order>")
    numbers = [int(form["sequence"]) for form in worklist.forms]
    assert numbers == sorted(set(numbers))


async def test_a_custom_service_gets_its_own_items_and_all_changes_of_status(
    caller, worklist, other_service
):
    await caller.register(other_service.url, "mailer")
    await caller.start(with_custom_task(other_service.url))
    for url, expected in ((other_service.url, "Send"), (worklist.url, "File")):
        listed = tree(await caller.do("getWorkItemsForService", serviceuri=url))
        assert listed.xpath("workItem/taskid/text()") == [expected]
    await caller.check_out("1:File")
    await caller.do("cancelCase", caseID="1")
    changes = ["Is parent 1:File", "Executing 1.2:File", "CaseCancelled 1"]
    for one, own in ((other_service, "Send"), (worklist, "File")):
        await one.hears("CaseCancelled 1")
        assert one.heard == ["CaseStarted 1", f"ItemEnabled 1:{own}", *changes]


async def test_a_task_whose_service_is_not_registered_goes_to_the_worklist(caller, worklist):
    await caller.start(with_custom_task("http://127.0.0.1:1/unregistered"))
    await worklist.hears("ItemEnabled 1:Send")


async def test_a_rejected_item_goes_on_to_the_worklist(caller, worklist, other_service):
    await caller.register(other_service.url, "mailer")
    await caller.do("addInterfaceXListener", "ix", listenerURI=f"{other_service.url}/ix")
    await caller.start(with_custom_task(other_service.url))
    await caller.do("rejectAnnouncedEnabledTask", workItemID=await caller.check_out("1:Send"))
    await worklist.hears("ItemEnabled 1.2:Send")
    await other_service.hears("2 1.2:Send")
    assert (await caller.items("1"))["1.2:Send"] == "Fired"


async def test_only_a_cases_observer_hears_of_its_completion(caller, worklist, other_service):
    await caller.register(other_service.url, "observer")
    one_task = await caller.upload(model("start > Work > end"))
    await caller.launch(one_task, completionObserverURI=other_service.url)
    await caller.finish("1:Work")
    await caller.launch(one_task)
    await caller.finish("2:Work")
    await other_service.hears("CaseCompleted 1")
    await worklist.hears("CaseCompleted 2")
    assert "CaseCompleted 1" not in worklist.heard


async def test_a_hanging_or_dead_service_holds_up_no_other(caller, worklist, other_service):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        await caller.register(f"http://127.0.0.1:{refusing.getsockname()[1]}/ib", "dead")
        await caller.register(other_service.url, "hanging")
        other_service.awake.clear()
        one_task = await caller.upload(model("start > Work > end"))
        for _ in range(5):
            await caller.finish(f"{(case := await caller.launch(one_task))}:Work")
            await worklist.hears(f"CaseCompleted {case}")
        assert other_service.calls
        assert not other_service.forms
        other_service.awake.set()
        async with Service.running(refusing) as revived:
            for late in (other_service, revived):
                await late.hears("CaseCompleted 1")
                await late.hears("CaseCompleted 5")


async def test_an_announcement_that_gets_an_error_status_is_sent_again(caller, worklist):
    worklist.status = 500
    await caller.start(ORDER, ORDER_DATA)
    await eventually(lambda: worklist.calls > 1)
    worklist.status = 200
    await worklist.hears("ItemEnabled 1:Check")
    assert worklist.heard[0] == "CaseStarted 1"


async def test_a_new_default_worklist_replaces_the_old(caller, worklist, other_service):
    await caller.register(other_service.url)
    assert tree(await caller.do("getYAWLServices", "ia")).xpath("*/@id") == [other_service.url]


async def test_a_bare_ampersand_is_taken_as_yawls_own_client_sends_it(caller, service):
    await caller.register(f"{service.url}?a=1&b=2", "R&D &amp; more")
    (listed,) = tree(await caller.do("getYAWLServices", "ia"))
    assert (listed.get("id"), listed[1].text) == (f"{service.url}?a=1&b=2", "R&D & more")


async def test_a_service_cannot_be_registered_against_the_callback_rules(caller):
    for url in (caller.url, "file:///etc/passwd", "not a URL", ""):
        assert failed(await caller.register(url))
        assert failed(await caller.call("ix", "addInterfaceXListener", listenerURI=url))
    assert await caller.do("getYAWLServices", "ia") == ""


async def test_a_task_that_marina_runs_is_not_listed_for_the_default_worklist(caller, worklist):
    await caller.fleet.change_settings(caller.tenant.id, run_automated_tasks=True)
    await caller.start(single("Wait", "", attributes={"seconds": "600"}))
    assert tree(await caller.do("getLiveItems")).xpath("workItem")
    listed = tree(await caller.do("getWorkItemsForService", serviceuri=worklist.url))
    assert not listed.xpath("workItem")
