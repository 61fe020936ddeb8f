"""Notes on a case. They need no engine, and can be written on a case that has ended."""

import secrets

from marina.core.items import Actor
from marina.core.refusals import Cause, Refusal
from marina.runtime.background import now_ms
from marina.runtime.retry import with_retries
from marina.schemas.notes import NOTE_LENGTH
from marina.store import notes
from marina.store.notes import Note
from marina.store.search import CaseRow
from marina_router.routing.router import Tenant
from marina_router.services.search import PAGE_SIZE, Page, case_row, page_of, position_of


async def add_note(
    tenant: Tenant, number: int, actor: Actor, text: str, request_id: str = ""
) -> Note:
    text = text.replace("\r\n", "\n").strip()
    if not text:
        raise Refusal(Cause.INVALID, "The note is empty.")
    if len(text) > NOTE_LENGTH:
        message = f"A note may have {NOTE_LENGTH:,} characters at most. This one has {len(text):,}."
        raise Refusal(Cause.LIMIT, message)
    await case_row(tenant, number)
    note = Note(number, 0, now_ms(), actor.name, actor.person, text)
    once = request_id or secrets.token_hex(12)
    return await with_retries(
        lambda: tenant.router.database.write(notes.add_note, tenant.id, note, once)
    )


async def notes_of(
    tenant: Tenant, case: CaseRow, cursor: str = "", limit: int = PAGE_SIZE
) -> Page[Note]:
    """A page of a case's notes, the newest first."""
    _, before = position_of(cursor) or (case.number, 0)
    rows = await tenant.read(notes.read_notes, case.number, before, limit + 1)
    return page_of(rows, limit, lambda note: (note.number, note.serial))


async def note_counts(tenant: Tenant, numbers: set[int]) -> dict[int, int]:
    return await tenant.read(notes.count_notes, numbers) if numbers else {}
