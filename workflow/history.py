"""An event with its place in the history of its case."""

from msgspec import Struct

from workflow.events import AnyEvent


class Happening(Struct, frozen=True, array_like=True):
    sequence: int  # rises within a case, not always by one
    at: int
    actor: str
    event: AnyEvent
    person: str = ""  # the actor's id, which unlike a user name never passes to someone else
