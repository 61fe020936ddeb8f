"""A person's own copy of what they typed in a form. It outlives their hold on the work item."""

from collections.abc import Collection

import msgspec

from marina.runtime.background import now_ms
from marina.store import drafts
from marina.store.drafts import Draft
from marina.store.form_store import DatabaseFormStore
from marina.store.people import Person
from marina.web.forms import Submission
from marina.web.pages.unsent import typed_in
from marina_router.routing.router import Tenant
from marina_router.services.cases import HIGHEST_NUMBER


class Content(msgspec.Struct, frozen=True):
    """The fields of a form, as a person typed them."""

    fields: dict[str, str]
    seen: dict[str, str] | None = None  # only if the work item never got these fields

    @property
    def typed(self) -> list[tuple[str, str]]:
        return typed_in(self.fields.items())

    @property
    def pending(self) -> Submission | None:
        return None if self.seen is None else Submission(self.fields, seen=self.seen)


async def keep(
    tenant: Tenant, person: Person, number: int, serial: int, title: str, content: Content
) -> None:
    text = msgspec.json.encode(content).decode()
    draft = Draft(number, serial, person.holder, title, now_ms(), text)
    await tenant.router.database.write(drafts.put_draft, tenant.id, draft)


async def find(tenant: Tenant, person: Person, number: int, serial: int) -> Content | None:
    if max(number, serial) > HIGHEST_NUMBER:
        return None
    draft = await tenant.read(drafts.find_draft, number, serial, person.holder)
    return msgspec.json.decode(draft.content, type=Content) if draft else None


async def discard(tenant: Tenant, person: Person, number: int, serial: int) -> None:
    if await find(tenant, person, number, serial):
        which = (tenant.id, number, serial, person.holder)
        await tenant.router.database.write(drafts.delete_draft, *which)


async def orphaned(tenant: Tenant, person: Person, limit: int) -> list[Draft]:
    """The drafts of work items that the person no longer holds."""
    return await tenant.read(drafts.orphaned_drafts, person.holder, limit)


def form_store(tenant: Tenant, cases: Collection[int] = ()) -> DatabaseFormStore:
    """Where pages keep a form that was sent after its login had ended."""
    return DatabaseFormStore(tenant.router.database, tenant.router.vault, tenant.id, cases)
