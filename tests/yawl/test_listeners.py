from marina.store.audit import list_audit_entries
from tests.yawl.calling import failed, shares_a_fleet, tree
from tests.yawl.examples import ORDER, ORDER_DATA

pytestmark = shares_a_fleet


def as_stranger(caller, verb, url):
    return caller.post("ix", {"action": f"{verb}InterfaceXListener", "listenerURI": url})


async def listed(caller):
    return tree(await caller.do("getInterfaceXListeners", "ix")).xpath("listener/uri/text()")


async def test_a_stranger_can_add_only_the_listener_of_a_service(caller, service, other_service):
    server = service.url.removesuffix("/ib")
    await caller.register(f"{server}/ours/ib#resource")
    for path in ("/theirs/hook", "/theirs/ix", "/ours/hook", "/ours/../x/ix", "/ours/ix?to=x"):
        assert failed(await as_stranger(caller, "add", f"{server}{path}")), path
    assert failed(await as_stranger(caller, "add", other_service.url.replace("/ib", "/ours/ix")))
    assert not failed(await as_stranger(caller, "add", f"{server}/ours/ix"))
    assert await listed(caller) == [f"{server}/ours/ix"]
    await caller.start(ORDER, ORDER_DATA)
    assert (await service.hears("0 1"))["data"] == ORDER_DATA
    assert ORDER_DATA in (await service.hears("1 1:Check"))["data"]


async def test_a_stranger_removes_no_listener_even_from_the_same_address(caller, worklist):
    url = worklist.url.replace("/ib", "/ix")
    await caller.do("addInterfaceXListener", "ix", listenerURI=url)
    assert failed(await as_stranger(caller, "remove", url))
    assert await listed(caller) == [url]
    await caller.do("removeInterfaceXListener", "ix", listenerURI=url)
    assert await listed(caller) == []


async def test_a_listener_goes_with_its_service_and_all_is_audited(caller, worklist):
    url = worklist.url.replace("/ib", "/ix")
    for _ in range(2):
        await as_stranger(caller, "add", url)
    await caller.do("removeYAWLService", "ia", serviceURI=worklist.url)
    assert await listed(caller) == []
    entries = await caller.fleet.database.read(
        list_audit_entries, f"tenant/{caller.tenant.name}", 0, 9
    )
    admin = "admin (YAWL interface, 127.0.0.1)"
    assert [(one.actor, one.action, one.details["url"]) for one in reversed(entries)] == [
        (admin, "service.add", worklist.url),
        ("no login (YAWL interface, 127.0.0.1)", "listener.add", url),
        (admin, "service.remove", worklist.url),
        (admin, "listener.remove", url),
    ]
