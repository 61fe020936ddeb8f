"""Actions on Interface X listeners.

YAWL's own client sends no handle with them, so a caller without one may do what that client needs,
and nothing that would bring events to a stranger or keep them from the tenant.
"""

import re
from urllib.parse import urlsplit

from router.yawl.calls import Call, X, action
from router.yawl.clients import allowed_url, services_of
from router.yawl.markup import SUCCESS
from router.yawl.sessions import known_actor, renewed_actor
from store.destinations import (
    Destination,
    Kind,
    list_foreign_service_urls,
    put_destination,
    remove_destination,
)
from workflow.refusals import Cause, Refusal

_LAST_NAME = re.compile(r"/\w*$")


def _origin(url: str) -> tuple[str, str | None, int]:
    try:
        parts = urlsplit(url)
        return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        raise Refusal(Cause.INVALID, f"{url[:200]} is not a URL.") from None


def _folder(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return _LAST_NAME.sub("", parts.path), parts.query


async def _is_stranger(call: Call) -> bool:
    if call.form.get("sessionHandle"):
        call.actor = known_actor(call) or await renewed_actor(call)
        await call.router.admit(call.tenant)
        return False

    async def is_trusted() -> bool:
        return False

    # A stranger's calls are paced like wrong passwords, whatever they achieve.
    await call.guessing.attempt((call.tenant.id, Kind.LISTENER), call.address, is_trusted)
    return True


async def _belongs_to_a_service(call: Call, url: str) -> bool:
    """The origin tells, unless tenants share it, as with several services in one Tomcat."""
    origin = _origin(url)
    own = {_folder(one.url) for one in services_of(call.tenant) if _origin(one.url) == origin}
    if not own or _folder(url) in own:
        return bool(own)
    foreign = await call.router.read(list_foreign_service_urls, call.tenant.id)
    return origin not in map(_origin, foreign)


def _listener_at(call: Call, url: str) -> Destination | None:
    listeners = (one for one in call.tenant.record.destinations if one.kind is Kind.LISTENER)
    return next((one for one in listeners if one.url == url), None)


@action(X, "addInterfaceXListener", needs_handle=False)
async def add_listener(call: Call) -> str:
    url = call.form["listenerURI"]
    if await _is_stranger(call) and not await _belongs_to_a_service(call, url):
        raise Refusal(
            Cause.FORBIDDEN,
            "Without a sessionHandle, a listener must stand beside a registered service, as"
            " http://host/worklets/ix does beside http://host/worklets/ib.",
        )
    if _listener_at(call, url) is None:
        await allowed_url(call, url)
        listener = Destination(Kind.LISTENER, url, url, added_from=call.address)
        await call.router.change(call.tenant, put_destination, listener)
    return SUCCESS


@action(X, "removeInterfaceXListener", needs_handle=False)
async def remove_listener(call: Call) -> str:
    url = call.form["listenerURI"]
    is_stranger, listener = await _is_stranger(call), _listener_at(call, url)
    if is_stranger and not (listener and listener.added_from == call.address):
        raise Refusal(
            Cause.FORBIDDEN,
            "Without a sessionHandle, a listener can be removed only from the address that added"
            " it.",
        )
    if listener is None:
        raise Refusal(Cause.NOT_FOUND, f"No listener is registered at {url}.")
    await call.router.change(call.tenant, remove_destination, listener.id)
    return SUCCESS
