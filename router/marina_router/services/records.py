"""The store's plain data types that services take and return, for the faces to import."""

from marina.store.attachments import LAUNCHING
from marina.store.checkouts import Checkout
from marina.store.credentials import Account
from marina.store.destinations import Destination
from marina.store.destinations import Kind as DestinationKind
from marina.store.people import Kind, Person, Unit
from marina.store.process_logs import CaseSelection, Durations
from marina.store.search import STATES, CaseFilter, CaseRow, ItemFilter, ItemRow
from marina.store.specifications import SpecificationRecord
from marina.store.tenants import WHOLE_TENANT
from marina.store.worklist import Pile

__all__ = [
    "LAUNCHING",
    "STATES",
    "WHOLE_TENANT",
    "Account",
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
    "Person",
    "Pile",
    "SpecificationRecord",
    "Unit",
]
