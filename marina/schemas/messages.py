"""Messages to cases."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, field

from marina.schemas.fields import DAY_SECONDS, Name, Record, Request, Text, Values, doc, one_of
from marina.schemas.operations import NOTHING, Mode, Resource, operation, paged
from marina.schemas.scopes import MESSAGE, READ

Outcome = Literal["delivered", "launched", "kept", "broadcasting"]
Untaken = Literal["kept", "expired", "refused"]


class NewMessage(Request, frozen=True):
    name: Annotated[Name, doc("As the model names it.", "paid")]
    key: Annotated[Text, doc("Tells the cases apart that wait for this name.", "Z-1041")] = ""
    data: Annotated[Values, doc("The waiting task's outputs, or a new case's inputs.")] = {}
    broadcast: Annotated[
        bool, doc("To all who wait now: with this key or, without one, with any. It is not kept.")
    ] = False
    keep_seconds: Annotated[
        int,
        Meta(ge=0, le=366 * DAY_SECONDS),
        doc("How long it is kept if nobody waits. With 0 it is then refused."),
    ] = 7 * DAY_SECONDS
    any_case: Annotated[
        bool, doc("A case that is launched later may take it, although another has used its key.")
    ] = False


_KeyUser = Annotated[
    str | None, doc("A case that has used its key. No other that is launched later takes it.")
]


class SentMessage(Record, frozen=True):
    id: str
    state: Annotated[str, one_of(Outcome)]
    cases: Annotated[list[str], doc("That took it, or were launched. Of very many, the first.")]
    expires_at: Annotated[datetime | None, doc("Of one that is kept.")]
    key_used_by: _KeyUser = None


class Message(Record, frozen=True):
    id: str
    name: str
    key: str
    state: Annotated[str, one_of(Untaken)]
    sender: Annotated[str, doc("The name of an API key or person, or a work item's id.")]
    sent_at: datetime
    expires_at: datetime
    cause: Annotated[str | None, doc("Why a case refused it.")] = None
    key_used_by: _KeyUser = None


class MessageSearch(Request, frozen=True):
    name: Text = ""
    key: Text = ""
    state: Untaken = "kept"


class OfMessage(Request, frozen=True):
    message: Text = field(name="message_id")


class Messages(Resource[Mode]):
    send = operation(
        "POST /messages",
        NewMessage,
        SentMessage,
        "Gives it to a case that waits for its name and key. If none does, it launches the"
        " specification that starts on this name, or else it is kept.",
        scope=MESSAGE,
        per_model=True,
    )
    list = paged(
        "GET /messages",
        MessageSearch,
        Message,
        "Lists those that no case took, the newest first.",
        scope=READ,
    )
    discard = operation(
        "DELETE /messages/{message_id}", OfMessage, NOTHING, "Deletes one that no case took."
    )
