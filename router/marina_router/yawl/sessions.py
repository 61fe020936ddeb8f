"""Actions that log in and out."""

from marina_router.services.yawl_clients import sessions
from marina_router.services.yawl_xml.markup import SUCCESS
from marina_router.yawl.calls import A, B, Call, E, action


@action(A, "connect", needs_handle=False)
@action(B, "connect", needs_handle=False)
@action(E, "connect", needs_handle=False)
async def connect(call: Call) -> str:
    form = call.form
    name, is_digest = form.get("userID") or form["userid"], not form.flag("encrypt")
    return await sessions.log_in(call.tenant, name, form["password"], is_digest, call.address)


@action(A, "checkConnection")
@action(B, "checkConnection", "checkIsAdmin")
@action(E, "checkConnection")
async def check_connection(call: Call) -> str:
    return SUCCESS


@action(A, "disconnect")
@action(B, "disconnect")
async def disconnect(call: Call) -> str:
    await sessions.log_out(call.tenant, call.form["sessionHandle"])
    return SUCCESS
