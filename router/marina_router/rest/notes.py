"""Handlers for notes on a case."""

from marina.core.times import as_datetime
from marina.schemas.cases import OfCase
from marina.schemas.fields import Page
from marina.schemas.notes import NewNote, Note, Notes
from marina_router.rest.calls import Call
from marina_router.rest.routing import Routes
from marina_router.services import notes, records
from marina_router.services.cases import whole_case
from marina_router.services.people import organisation_of
from marina_router.services.search import case_row

api = Routes("Notes")


async def _shown(call: Call, note: records.Note) -> Note:
    author = (await organisation_of(call.tenant)).logged_name(note.author, note.person)
    case = str(note.number)
    return Note(f"{case}:{note.serial}", case, as_datetime(note.at), author, note.text)


@api.serves(Notes.list)
async def list_notes(call: Call, asked: OfCase) -> Page[Note]:
    case = await case_row(call.tenant, whole_case(str(asked.case)))
    page = await notes.notes_of(call.tenant, case, call.paging.cursor, call.paging.limit)
    return Page([await _shown(call, note) for note in page.rows], page.cursor or None)


@api.serves(Notes.add)
async def add_note(call: Call, asked: NewNote) -> Note:
    number, once = whole_case(str(asked.case)), call.claim.request_id(0) if call.claim else ""
    return await _shown(
        call, await notes.add_note(call.tenant, number, call.actor, asked.text, once)
    )
