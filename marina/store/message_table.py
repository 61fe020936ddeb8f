"""The table of messages, and the states that a message goes through."""

from enum import StrEnum

from msgspec import Struct
from sqlalchemy import (
    Index,
)

from marina.store.schema import flag, number, string, tenant_table, text_key

messages = tenant_table(
    "messages",
    text_key("id"),
    string("name"),
    string("key"),
    string("data"),  # emptied once it is no longer needed
    flag("broadcast", default=False),
    string("state"),
    string("actor"),
    string("sender"),  # the id of the work item that has sent it
    number("sent_at"),
    number("expires_at"),
    number("check_at"),  # when it is resumed, expires or is deleted, whichever its state asks for
    number("number"),  # the case that it goes to or, while it is kept, that has used its key
    number("serial"),  # of the waiting item there
    number("specification_id"),  # that it launches
    string("cause"),  # of a refusal
    string("models"),  # that it may go to: a JSON array of specifications' keys, or empty for all
    flag("any_case", default=False),
    Index("messages_by_key", "tenant_id", "state", "name", "key", "sent_at"),
    Index("messages_by_time", "tenant_id", "state", "sent_at", "id"),
    Index("messages_by_check", "check_at"),
    Index("messages_by_case", "tenant_id", "number"),
    Index("messages_by_key_alone", "tenant_id", "key"),
)


class State(StrEnum):
    KEPT = "kept"
    CLAIMED = "claimed"
    LAUNCHING = "launching"
    BROADCASTING = "broadcasting"
    DELIVERED = "delivered"
    LAUNCHED = "launched"
    EXPIRED = "expired"
    REFUSED = "refused"


UNDER_WAY = (State.CLAIMED, State.LAUNCHING, State.BROADCASTING)


class MessageRow(Struct, kw_only=True):
    id: str
    name: str
    key: str
    data: str = ""
    broadcast: bool = False
    state: State = State.KEPT
    actor: str = ""
    sender: str = ""
    sent_at: int
    expires_at: int
    number: int = 0
    serial: int = 0
    specification_id: int = 0
    cause: str = ""
    models: str = ""
    any_case: bool = False

    @property
    def can_be_late(self) -> bool:
        return bool(self.key) and not self.any_case
