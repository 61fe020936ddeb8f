"""One request to the portal, and who makes it.

An endpoint takes a `Staff`, `Launcher` or `Administrator`, which is all its access control. One
that takes a `Reader` or a `Lead` must also keep to their models, with `services.rights`.
"""

import re
from collections.abc import AsyncIterator, Awaitable, Mapping
from dataclasses import dataclass
from time import monotonic
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from starlette.datastructures import FormData, UploadFile

from marina.core.deadlines import is_overdue
from marina.core.items import Actor
from marina.core.model import Decomposition, Specification, Task, Variable
from marina.core.refusals import Cause, Refusal
from marina.runtime import tracing
from marina.runtime.background import now_ms
from marina.web.forms import Form, Submission, readable, submission_of
from marina.web.languages import use_language
from marina.web.pages import LoginNeeded, Site, posted
from marina.web.pages.idempotency import FormStore
from marina.web.pages.merging import conflict
from marina.web.pages.requests import restored_in
from marina.web.pages.theme import DEFAULT_COLOUR
from marina.web.pages.unsent import UnsentForm
from marina.web.statuses import STATUSES
from marina_router.portal.menus import navigation
from marina_router.routing.router import Router, Tenant
from marina_router.services import audit
from marina_router.services.attachments import attach
from marina_router.services.cases import watch_cases
from marina_router.services.destinations import outside_worklist
from marina_router.services.drafts import form_store
from marina_router.services.people import organisation_of
from marina_router.services.portal_logins import logged_in
from marina_router.services.records import Person, SpecificationRecord
from marina_router.services.resourcing.organisation import Organisation
from marina_router.services.rights import Right, allowed_specifications, rights_of
from marina_router.services.work import actor_of

COLOUR = re.compile("#[0-9a-fA-F]{6}")


def _frame(request: Request) -> dict[str, Any]:
    router: Router = request.app.state.router
    tenant = getattr(request.state, "tenant", None)
    tenant = tenant or router.tenants.cached(request.path_params["tenant"])
    if tenant is None or tenant.record.state == "removed":
        return {"start_page": "/"}  # where an organisation is chosen
    settings, person = tenant.record.settings, getattr(request.state, "person", None)
    rights: set[Right] = getattr(request.state, "rights", set())
    visible = getattr(request.state, "visible", ())
    return {
        "brand": settings.title or tenant.name.capitalize(),
        "colour": settings.colour if COLOUR.fullmatch(settings.colour) else DEFAULT_COLOUR,
        "navigation": navigation(person, rights) if person else [],
        "user": str(person or ""),
        "me": person,
        "rights": rights,
        "may_look_up": lambda specification_id: visible is None or specification_id in visible,
        "calendar": settings.calendar,
        "sso": settings.sso,
        "language": settings.language,
        "outside_worklist": outside_worklist(tenant),
    }


def title_of(thing: Task | Decomposition | Specification | SpecificationRecord) -> str:
    plain = thing.id if isinstance(thing, Task | Decomposition) else thing.uri
    return thing.name.strip() or readable(plain)


def _form_store(request: Request) -> FormStore:
    """What it keeps is erased with the case in the address, and those that the request touches."""
    cases, number = watch_cases(), request.path_params.get("number", "")
    if re.fullmatch("[1-9][0-9]{0,14}", str(number)):
        cases.add(int(number))
    return form_store(request.state.tenant, cases)


SITE = Site(
    "marina_portal",
    "marina_router.portal",
    "marina.web.forms",
    frame=_frame,
    store=_form_store,
)
SITE.templates.filters["named"] = title_of
SITE.templates.tests["overdue"] = lambda due_at: is_overdue(due_at, now_ms())


@dataclass
class RequestContext:
    request: Request
    tenant: Tenant
    organisation: Organisation
    person: Person

    @property
    def actor(self) -> Actor:
        return actor_of(self.person)

    @property
    def unchanged_tenant(self) -> Tenant:
        """For a merged form: saving is refused if what it was merged with has changed since."""
        return self.tenant.unless_changed(conflict({}))

    @property
    def restored(self) -> UnsentForm | None:
        return restored_in(self.request)

    def page(self, template: str, refusal: Refusal | None = None, **values: Any) -> Response:
        status = STATUSES[refusal.cause] if refusal else values.pop("status", 200)
        values |= {"refusal": refusal, "organisation": self.organisation}
        return SITE.page(self.request, template, status, **values)

    def redirect(self, path: str, notice: str = "", error: str = "") -> Response:
        return SITE.redirect(self.request, path, notice, error)

    async def attempt(self, action: Awaitable[object], path: str, notice: str) -> Response:
        return await SITE.attempt(self.request, action, path, notice)

    async def posted(self) -> FormData:
        return await posted(self.request)

    async def file(self) -> bytes:
        upload = (await self.posted()).get("file")
        if not isinstance(upload, UploadFile) or not upload.filename:
            raise Refusal(Cause.INVALID, "Choose a file first.")
        return await upload.read()

    async def submission(self, number: int | None) -> Submission | None:
        """Read a posted generated form. Its files go to case `number`, or nowhere."""
        if number is None:
            return await submission_of(self.request, None)

        async def keep(name: str, content: bytes) -> int:
            return await attach(self.tenant, self.person, number, name, content)

        return await submission_of(self.request, keep)

    async def form(
        self,
        spec: Specification,
        owner: Decomposition,
        inputs: Mapping[str, Variable],
        outputs: Mapping[str, Variable],
        data: str | None,
        submission: Submission | None,
        draft: dict[str, str] | None = None,
    ) -> Form:
        return await self.tenant.router.sandbox.step(
            lambda context: Form(spec, owner, inputs, outputs, data, context, submission, draft),
            now_ms(),
            self.tenant.id,
        )


async def tenant_of(request: Request) -> Tenant:
    router: Router = request.app.state.router
    tenant = request.state.tenant = await router.tenant(request.path_params["tenant"])
    use_language(tenant.record.settings.language)
    if not hasattr(request.state, "caller"):
        address = request.client.host if request.client else ""
        path = request.scope["path"].removeprefix(request.scope["root_path"])
        caller = audit.Caller(audit.NOBODY, "portal", address, f"{request.method} {path}")
        audit.current_caller.set(caller)
        request.state.caller = caller
        if tracing.tracer and (route := request.scope.get("route")):
            about: tracing.Attributes = {"marina.tenant": tenant.name}
            tracing.describe(about, f"{request.method} /portal/{{tenant}}{route.path}")
    return tenant


async def _staff(request: Request) -> AsyncIterator[RequestContext]:
    router: Router = request.app.state.router
    started, tenant = monotonic(), await tenant_of(request)
    person = request.state.person = await logged_in(tenant, SITE.session(request))
    if person is None:
        raise LoginNeeded
    request.state.caller.name = person.login
    await tenant.admit()
    request.state.rights = rights_of(await organisation_of(tenant), person)
    request.state.visible = await allowed_specifications(tenant, person, Right.LOOK_UP)
    try:
        async with SITE.handling(request):
            yield RequestContext(request, tenant, await organisation_of(tenant), person)
    finally:
        router.meter.count(tenant.id, monotonic() - started)


Staff = Annotated[RequestContext, Depends(_staff)]


async def _launcher(context: Staff) -> RequestContext:
    if not context.person.launches and not context.person.administrator:
        raise Refusal(Cause.FORBIDDEN, "You may not launch cases. Ask an administrator.")
    return context


async def _administrator(context: Staff) -> RequestContext:
    if not context.person.administrator:
        raise Refusal(Cause.FORBIDDEN, "This page is for administrators.")
    return context


async def _reader(context: Staff) -> RequestContext:
    if Right.LOOK_UP not in context.request.state.rights:
        raise Refusal(Cause.FORBIDDEN, "You may not look up cases. Ask an administrator.")
    return context


async def _lead(context: Staff) -> RequestContext:
    if Right.LEAD not in context.request.state.rights:
        raise Refusal(Cause.FORBIDDEN, "This page is for team leads and administrators.")
    return context


Reader = Annotated[RequestContext, Depends(_reader)]
Lead = Annotated[RequestContext, Depends(_lead)]
Launcher = Annotated[RequestContext, Depends(_launcher)]
Administrator = Annotated[RequestContext, Depends(_administrator)]
