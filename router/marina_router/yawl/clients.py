"""Actions on who may log in and who is told: accounts and services."""

import contextlib
import re
from collections.abc import Callable
from urllib.parse import urlsplit

from msgspec.structs import replace
from sqlalchemy import Connection

from marina.core.documents import escape, parse
from marina.core.refusals import Cause, Refusal
from marina.store import credentials
from marina.store.audit import AuditEntry, record_audit_entry
from marina.store.credentials import ADMIN, Account
from marina.store.destinations import (
    Destination,
    Kind,
    list_destinations,
    put_destination,
    remove_destination,
)
from marina.store.secrets import PUBLIC_PASSWORD, is_public, yawl_digest
from marina_router.delivery import outbound
from marina_router.routing.router import Tenant
from marina_router.yawl.calls import A, Call, action
from marina_router.yawl.markup import SUCCESS, attributes, boolean, elements
from marina_router.yawl.sessions import handle_expiry, sealed_passwords

MOST_ACCOUNTS = 1000
_BARE_AMPERSAND = re.compile(r"&(?!#?\w{1,8};)")  # YAWL's own client does not escape it
_LONGEST = {"name": 200, "password": 200, "URL": 500, "documentation": 10_000}


def services_of(tenant: Tenant) -> list[Destination]:
    return [one for one in tenant.record.destinations if one.kind is Kind.SERVICE]


def service_at(tenant: Tenant, url: str) -> Destination | None:
    return next((one for one in services_of(tenant) if one.url == url), None)


def service_named(tenant: Tenant, name: str) -> Destination | None:
    return next((one for one in services_of(tenant) if one.name == name), None)


def listeners_of(tenant: Tenant) -> list[Destination]:
    return [one for one in tenant.record.destinations if one.kind is Kind.LISTENER]


def listener_urls_of(service: Destination) -> set[str]:
    """Where YAWL's worklet service would listen if it were this one. A fragment is optional."""
    parts = urlsplit(service.url)
    if "/ib" not in parts.path:
        return set()
    url = parts._replace(path=parts.path.replace("/ib", "/ix", 1))
    return {url.geturl(), url._replace(fragment="").geturl()}


def handles_exceptions(tenant: Tenant, name: str) -> bool:
    """Whether this is a service whose listener is registered on Interface X."""
    service = service_named(tenant, name)
    urls = listener_urls_of(service) if service else set()
    return any(one.url in urls for one in listeners_of(tenant))


def without_secrets(url: str) -> str:
    """For logs and messages: a login or a token may stand before the host, or in the query."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def audit_destination(call: Call, connection: Connection, verb: str, one: Destination) -> None:
    details = {"url": without_secrets(one.url)}
    subject = f"tenant/{call.tenant.name}"
    record_audit_entry(
        connection, AuditEntry(call.audited_actor, f"{one.kind}.{verb}", subject, details)
    )


def _bounded(what: str, text: str) -> str:
    if not text and what != "documentation":
        raise Refusal(Cause.INVALID, f"The {what} is missing.")
    if len(text) > _LONGEST[what]:
        raise Refusal(Cause.LIMIT, f"The {what} may have {_LONGEST[what]} characters at most.")
    return text


async def allowed_url(call: Call, url: str) -> str:
    try:
        await call.tenant.router.outbound.check(_bounded("URL", url))
    except outbound.ForbiddenUrl as barred:
        raise Refusal(Cause.FORBIDDEN, str(barred)) from None
    return url


def _sealed_for(call: Call, connection: Connection, name: str, password: str) -> str:
    """The password to store. If it is a new one, the handles of `name` end, but the caller's."""
    vault, tenant_id = call.tenant.router.vault, call.tenant.id
    before = sealed_passwords(connection, tenant_id).get(name)
    if before and vault.unseal(before) == password:
        return before
    credentials.end_handles_of(connection, tenant_id, name)
    if name == call.actor.name:
        handle = call.form["sessionHandle"]
        credentials.add_handle(connection, tenant_id, handle, name, handle_expiry())
    return vault.seal(_bounded("password", password))


def _refuse_public(password: str) -> None:
    """For a change of password. YAWL's tools register with stock ones, which is let through."""
    if is_public(password):
        raise Refusal(Cause.INVALID, f"{PUBLIC_PASSWORD} Choose another.")


class _RolledBack(Exception):
    pass


async def _change_or_check(call: Call, change: Callable[[Connection, int], None]) -> None:
    """Marina's own actions `check…` make the change and undo it, for a dry run of an import."""
    if not call.form["action"].startswith("check"):
        return await call.tenant.change(change)

    def attempt(connection: Connection) -> None:
        change(connection, call.tenant.id)
        raise _RolledBack

    with contextlib.suppress(_RolledBack):
        await call.tenant.router.database.write(attempt)


def _account(connection: Connection, tenant_id: int, name: str) -> Account:
    for account in credentials.list_accounts(connection, tenant_id):
        if account.name == name:
            return account
    raise Refusal(Cause.NOT_FOUND, f"There is no account {name}.")


def _shown_password(call: Call, name: str, sealed: str) -> str:
    """The digest that Interface A gives out, against which YAWL's services check their logins.

    One that cannot log in here must not there, so a stock or empty one is shown as unguessable.
    """
    vault = call.tenant.router.vault
    digest = vault.unseal(sealed) if sealed else ""
    if digest and not is_public(digest):
        return digest
    return yawl_digest(vault.derive(f"no password: {call.tenant.id} {name}").hex())


def _describe(call: Call, account: Account) -> str:
    password = _shown_password(call, account.name, account.secret)
    fields = elements(username=account.name, password=password, documentation=account.documentation)
    return f"<client>{fields}</client>"


@action(A, "getAccounts")
async def list_accounts(call: Call) -> str:
    accounts = await call.tenant.read(credentials.list_accounts)
    return "".join(_describe(call, account) for account in accounts)


@action(A, "getClientAccount")
async def describe_account(call: Call) -> str:
    return _describe(call, await call.tenant.read(_account, call.form["userID"]))


@action(A, "getPassword")
async def password_of(call: Call) -> str:
    account = await call.tenant.read(_account, call.form["userID"])
    return escape(_shown_password(call, account.name, account.secret))


@action(A, "createAccount", "checkAccount", "updateAccount")
async def put_account(call: Call) -> str:
    form = call.form
    name, password = _bounded("name", form["userID"]), form["password"]
    documentation = _bounded("documentation", form.get("doco", ""))

    def put(connection: Connection, tenant_id: int) -> None:
        if form["action"] == "updateAccount":
            _refuse_public(password)
            if service_named(call.tenant, name):  # one that cannot log in cannot change it itself
                return _set_password(call, connection, name, password)
            _account(connection, tenant_id, name)
        elif name in (taken := sealed_passwords(connection, tenant_id)):
            raise Refusal(Cause.CONFLICT, f"A client or service named {name} already exists.")
        elif len(taken) >= MOST_ACCOUNTS:
            raise Refusal(Cause.QUOTA, f"A tenant can have {MOST_ACCOUNTS} accounts and services.")
        account = Account(name, _sealed_for(call, connection, name, password), documentation)
        credentials.put_account(connection, tenant_id, account)

    await _change_or_check(call, put)
    return SUCCESS


def _set_password(call: Call, connection: Connection, name: str, password: str) -> None:
    tenant_id, secret = call.tenant.id, _sealed_for(call, connection, name, password)
    if service := service_named(call.tenant, name):
        put_destination(connection, tenant_id, replace(service, secret=secret))
    else:
        account = replace(_account(connection, tenant_id, name), secret=secret)
        credentials.put_account(connection, tenant_id, account)


@action(A, "newPassword")
async def change_own_password(call: Call) -> str:
    name, password = call.actor.name, call.form["password"]
    _refuse_public(password)
    await call.tenant.change(lambda c, _: _set_password(call, c, name, password))
    return SUCCESS


@action(A, "deleteAccount")
async def remove_account(call: Call) -> str:
    if (name := call.form["userID"]) in (ADMIN, call.actor.name):
        raise Refusal(Cause.FORBIDDEN, f"Neither {ADMIN} nor one's own account can be removed.")

    def remove(connection: Connection, tenant_id: int) -> None:
        credentials.remove_account(
            connection, tenant_id, _account(connection, tenant_id, name).name
        )
        credentials.end_handles_of(connection, tenant_id, name)

    await call.tenant.change(remove)
    return SUCCESS


@action(A, "getYAWLServices")
async def list_services(call: Call) -> str:
    return "".join(
        f"<yawlService{attributes({'id': service.url})}>"
        + elements(
            documentation=service.documentation,
            servicename=service.name,
            servicepassword=_shown_password(call, service.name, service.secret),
            assignable=boolean(service.assignable),
        )
        + "</yawlService>"
        for service in services_of(call.tenant)
    )


@action(A, "newYAWLService", "checkYAWLService")
async def add_service(call: Call) -> str:
    described = parse(_BARE_AMPERSAND.sub("&amp;", call.form["service"]))
    password = described.findtext("servicepassword", "")
    service = Destination(
        Kind.SERVICE,
        _bounded("name", described.findtext("servicename", "")),
        await allowed_url(call, described.get("id", "")),
        documentation=_bounded("documentation", described.findtext("documentation", "")),
        assignable=described.findtext("assignable", "").lower() == "true",
    )

    def add(connection: Connection, tenant_id: int) -> None:
        for other in list_destinations(connection, tenant_id):
            if other.kind is Kind.SERVICE and other.url == service.url:
                raise Refusal(Cause.CONFLICT, f"{other.name} is already registered at {other.url}.")
        if any(
            one.name == service.name for one in credentials.list_accounts(connection, tenant_id)
        ):
            raise Refusal(Cause.CONFLICT, f"An account named {service.name} already exists.")
        if password:
            secret = _sealed_for(call, connection, service.name, password)
        else:  # it only listens, and cannot log in
            secret = ""
            credentials.end_handles_of(connection, tenant_id, service.name)
        if replaced := service_named(call.tenant, service.name):
            _remove_listener_of(call, connection, replaced)
        put_destination(connection, tenant_id, replace(service, secret=secret))
        audit_destination(call, connection, "add", service)

    await _change_or_check(call, add)
    return SUCCESS


@action(A, "removeYAWLService")
async def remove_service(call: Call) -> str:
    if (service := service_at(call.tenant, url := call.form["serviceURI"])) is None:
        raise Refusal(Cause.NOT_FOUND, f"No service is registered at {url}.")

    def remove(connection: Connection, tenant_id: int) -> None:
        remove_destination(connection, tenant_id, service.id)
        credentials.end_handles_of(connection, tenant_id, service.name)
        audit_destination(call, connection, "remove", service)
        _remove_listener_of(call, connection, service)

    await call.tenant.change(remove)
    return SUCCESS


def _remove_listener_of(call: Call, connection: Connection, service: Destination) -> None:
    """Or case data would go on to an address that the tenant has given up."""
    for listener in listeners_of(call.tenant):
        if listener.url in listener_urls_of(service):
            remove_destination(connection, call.tenant.id, listener.id)
            audit_destination(call, connection, "remove", listener)
