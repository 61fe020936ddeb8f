"""Actions on accounts, custom services and Interface X listeners."""

import re

from marina.core.documents import escape, parse
from marina.core.refusals import Cause, Refusal
from marina_router.delivery.startup_announcements import announce_engine_up
from marina_router.services.destinations import listeners_of, services_of
from marina_router.services.records import Account, Destination, DestinationKind
from marina_router.services.yawl_clients import accounts, registrations, sessions
from marina_router.services.yawl_clients.accounts import shown_password
from marina_router.services.yawl_xml.markup import SUCCESS, attributes, boolean, elements
from marina_router.yawl.calls import A, Call, X, action

_BARE_AMPERSAND = re.compile(r"&(?!#?\w{1,8};)")  # YAWL's own client does not escape it


def _is_dry_run(call: Call) -> bool:
    """Whether this is one of Marina's own actions `check…`, for the dry run of an import."""
    return call.form["action"].startswith("check")


def _describe(call: Call, account: Account) -> str:
    password = shown_password(call.tenant, account.name, account.secret)
    fields = elements(username=account.name, password=password, documentation=account.documentation)
    return f"<client>{fields}</client>"


@action(A, "getAccounts")
async def list_accounts(call: Call) -> str:
    return "".join(_describe(call, account) for account in await accounts.list_all(call.tenant))


@action(A, "getClientAccount")
async def describe_account(call: Call) -> str:
    return _describe(call, await accounts.find(call.tenant, call.form["userID"]))


@action(A, "getPassword")
async def password_of(call: Call) -> str:
    account = await accounts.find(call.tenant, call.form["userID"])
    return escape(shown_password(call.tenant, account.name, account.secret))


@action(A, "createAccount", "checkAccount")
async def create_account(call: Call) -> str:
    fields = call.form["userID"], call.form["password"], call.form.get("doco", "")
    await accounts.create(call.tenant, call.caller, *fields, _is_dry_run(call))
    return SUCCESS


@action(A, "updateAccount")
async def update_account(call: Call) -> str:
    fields = call.form["userID"], call.form["password"], call.form.get("doco", "")
    await accounts.update(call.tenant, call.caller, *fields)
    return SUCCESS


@action(A, "newPassword")
async def change_own_password(call: Call) -> str:
    await accounts.update(call.tenant, call.caller, call.actor.name, call.form["password"])
    return SUCCESS


@action(A, "deleteAccount")
async def remove_account(call: Call) -> str:
    await accounts.remove(call.tenant, call.caller, call.form["userID"])
    return SUCCESS


@action(A, "getYAWLServices")
async def list_services(call: Call) -> str:
    return "".join(
        f"<yawlService{attributes({'id': service.url})}>"
        + elements(
            documentation=service.documentation,
            servicename=service.name,
            servicepassword=shown_password(call.tenant, service.name, service.secret),
            assignable=boolean(service.assignable),
        )
        + "</yawlService>"
        for service in services_of(call.tenant)
    )


@action(A, "newYAWLService", "checkYAWLService")
async def add_service(call: Call) -> str:
    described = parse(_BARE_AMPERSAND.sub("&amp;", call.form["service"]))
    service = Destination(
        DestinationKind.SERVICE,
        described.findtext("servicename", ""),
        described.get("id", ""),
        documentation=described.findtext("documentation", ""),
        assignable=described.findtext("assignable", "").lower() == "true",
    )
    password = described.findtext("servicepassword", "")
    await registrations.add_service(call.tenant, call.caller, service, password, _is_dry_run(call))
    return SUCCESS


@action(A, "removeYAWLService")
async def remove_service(call: Call) -> str:
    await registrations.remove_service(call.tenant, call.caller, call.form["serviceURI"])
    return SUCCESS


@action(A, "announceEngineInitialised")
async def announce_to_service(call: Call) -> str:
    """Tell a service whose restart was not seen that its engine is up. It is Marina's own."""
    service = registrations.registered_service(call.tenant, call.form["serviceURI"])
    if failure := await announce_engine_up(call.tenant.router, service.url):
        raise Refusal(Cause.CONFLICT, f"The service was not told: {failure}.")
    return SUCCESS


@action(X, "addInterfaceXListener", needs_handle=False)
async def add_listener(call: Call) -> str:
    url = call.form["listenerURI"]
    if call.caller.handle:
        await call.authenticate()
    else:
        await sessions.throttle_anonymous(call.tenant, call.address)
    await registrations.add_listener(call.tenant, call.caller, url)
    return SUCCESS


@action(X, "removeInterfaceXListener")
async def remove_listener(call: Call) -> str:
    await registrations.remove_listener(call.tenant, call.caller, call.form["listenerURI"])
    return SUCCESS


@action(X, "getInterfaceXListeners")
async def list_listeners(call: Call) -> str:
    """List the listeners. This action is Marina's own."""
    described = (
        elements(uri=one.url, addedFrom=one.added_from, addedAtMs=one.created_at)
        for one in listeners_of(call.tenant)
    )
    return "".join(f"<listener>{fields}</listener>" for fields in described)
