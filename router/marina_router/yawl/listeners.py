"""Actions on Interface X listeners.

YAWL's worklet service adds its listener without a handle, at the URL under which it is registered
with `/ix` for `/ib`. That is all that a caller without a handle may do.
"""

from sqlalchemy import Connection

from marina.core.refusals import Cause, Refusal
from marina.store.destinations import Destination, Kind, put_destination, remove_destination
from marina_router.yawl.calls import Call, X, action
from marina_router.yawl.clients import (
    allowed_url,
    audit_destination,
    listener_urls_of,
    listeners_of,
    services_of,
)
from marina_router.yawl.markup import SUCCESS, elements
from marina_router.yawl.sessions import known_actor, renewed_actor


async def _is_stranger(call: Call) -> bool:
    if call.form.get("sessionHandle"):
        call.actor = known_actor(call) or await renewed_actor(call)
        await call.tenant.admit()
        return False

    async def is_trusted() -> bool:
        return False

    # A stranger's calls are paced like wrong passwords, whatever they achieve.
    await call.login_throttle.attempt((call.tenant.id, Kind.LISTENER), call.address, is_trusted)
    return True


def _listener_at(call: Call, url: str) -> Destination | None:
    return next((one for one in listeners_of(call.tenant) if one.url == url), None)


@action(X, "addInterfaceXListener", needs_handle=False)
async def add_listener(call: Call) -> str:
    url, services = call.form["listenerURI"], services_of(call.tenant)
    if await _is_stranger(call) and not any(url in listener_urls_of(one) for one in services):
        raise Refusal(
            Cause.FORBIDDEN,
            "Without a sessionHandle, only the listener of a registered service can be added, as"
            " http://host/worklets/ix is that of http://host/worklets/ib.",
        )
    listener = Destination(Kind.LISTENER, url, url, added_from=call.address)

    def add(connection: Connection, tenant_id: int) -> None:
        put_destination(connection, tenant_id, listener)
        audit_destination(call, connection, "add", listener)

    if _listener_at(call, url) is None:
        await allowed_url(call, url)
        await call.tenant.change(add)
    return SUCCESS


@action(X, "removeInterfaceXListener")
async def remove_listener(call: Call) -> str:
    if (listener := _listener_at(call, url := call.form["listenerURI"])) is None:
        raise Refusal(Cause.NOT_FOUND, f"No listener is registered at {url}.")

    def remove(connection: Connection, tenant_id: int) -> None:
        if remove_destination(connection, tenant_id, listener.id):
            audit_destination(call, connection, "remove", listener)

    await call.tenant.change(remove)
    return SUCCESS


@action(X, "getInterfaceXListeners")
async def list_listeners(call: Call) -> str:
    """Marina's own action."""
    described = (
        elements(uri=one.url, addedFrom=one.added_from, addedAtMs=one.created_at)
        for one in listeners_of(call.tenant)
    )
    return "".join(f"<listener>{fields}</listener>" for fields in described)
