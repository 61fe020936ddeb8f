"""Records the looks, downloads and denials of all the portal's pages, by what each replies.

Changes are recorded by the services that make them.
"""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from marina_router.services import audit

_LISTS = frozenset(
    {"/cases", "/cases/incidents", "/cases/messages", "/reports/cases", "/offline"}
    | {"/work", "/work/all", "/work/unassigned"}
)


class Auditing:
    def __init__(self, portal: ASGIApp) -> None:
        self._portal = portal

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def recording(message: Message) -> None:
            if message["type"] == "http.response.start" and scope.get("state", {}).get("person"):
                await _record(scope, message)
            await send(message)

        await self._portal(scope, receive, recording)


async def _record(scope: Scope, reply: Message) -> None:
    tenant, status = scope["state"]["tenant"], reply["status"]
    path = scope["path"].removeprefix(scope["root_path"])
    number = scope["path_params"].get("number")
    if status == 403:
        audit.denied(tenant, number or 0)
    elif status == 200 and any(name == b"content-disposition" for name, _ in reply["headers"]):
        await audit.export(tenant, path, number or 0)
    elif (status == 200 or status == 422) and (number or path in _LISTS):
        audit.look(tenant, number or 0)
