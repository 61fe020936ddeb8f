"""Notes: what people and programs write down about a case."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta

from marina.schemas.cases import OfCase
from marina.schemas.fields import Record, Text, doc
from marina.schemas.operations import Mode, Resource, operation, paged
from marina.schemas.scopes import READ, WORK

NOTE_LENGTH = 10_000


class Note(Record, frozen=True):
    id: str
    case: str
    at: datetime
    author: Annotated[str, doc("A user name, or the name of an API key.")]
    text: str


class NewNote(OfCase, frozen=True):
    text: Annotated[Text, Meta(min_length=1, max_length=NOTE_LENGTH)]


class Notes(Resource[Mode], per_model=True):
    list = paged(
        "GET /cases/{case_id}/notes", OfCase, Note, "Lists a case's, the newest first.", scope=READ
    )
    add = operation(
        "POST /cases/{case_id}/notes",
        NewNote,
        Note,
        "Adds one to a case for good.",
        status=201,
        scope=WORK,
    )
