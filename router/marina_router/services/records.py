"""The store's plain data types that services take and return, for the faces to import."""

from marina.store.attendance import Absence
from marina.store.checkouts import Checkout
from marina.store.credentials import Account
from marina.store.destinations import Destination
from marina.store.destinations import Kind as DestinationKind
from marina.store.notes import Note
from marina.store.people import Kind, Person, Unit
from marina.store.process_logs import CaseSelection, Durations
from marina.store.queues import MOST_COUNTED, NEVER, Order, Queue, QueueFilter, QueueRow
from marina.store.search import STATES, CaseFilter, CaseRow, ItemFilter, ItemRow
from marina.store.specifications import SpecificationRecord
from marina.store.steps import AnsweredStep
from marina.store.tenants import WHOLE_TENANT
from marina.store.worklist import Pile

__all__ = [
    "MOST_COUNTED",
    "NEVER",
    "STATES",
    "WHOLE_TENANT",
    "Absence",
    "Account",
    "AnsweredStep",
    "CaseFilter",
    "CaseRow",
    "CaseSelection",
    "Checkout",
    "Destination",
    "DestinationKind",
    "Durations",
    "ItemFilter",
    "ItemRow",
    "Kind",
    "Note",
    "Order",
    "Person",
    "Pile",
    "Queue",
    "QueueFilter",
    "QueueRow",
    "SpecificationRecord",
    "Unit",
]
