"""A typed client for the JSON API, and workers that do a tenant's tasks. See docs/python.md."""

from marina.client.client import AsyncClient, Client
from marina.client.jobs import Job, TaskFailed
from marina.client.worker import Worker
from marina.schemas.bulk import BulkJob
from marina.schemas.cases import Case, CaseSummary, NewCase
from marina.schemas.errors import (
    BusinessError,
    Conflict,
    FieldError,
    Forbidden,
    Invalid,
    MarinaError,
    NotFound,
    QuotaExceeded,
    RateLimited,
    Result,
    TooLarge,
    Unauthenticated,
    Unavailable,
)
from marina.schemas.events import Event
from marina.schemas.incidents import Incident
from marina.schemas.items import Item, ItemSummary
from marina.schemas.leases import Lease
from marina.schemas.people import NewPerson
from marina.schemas.specifications import Specification

__all__ = [
    "AsyncClient",
    "BulkJob",
    "BusinessError",
    "Case",
    "CaseSummary",
    "Client",
    "Conflict",
    "Event",
    "FieldError",
    "Forbidden",
    "Incident",
    "Invalid",
    "Item",
    "ItemSummary",
    "Job",
    "Lease",
    "MarinaError",
    "NewCase",
    "NewPerson",
    "NotFound",
    "QuotaExceeded",
    "RateLimited",
    "Result",
    "Specification",
    "TaskFailed",
    "TooLarge",
    "Unauthenticated",
    "Unavailable",
    "Worker",
]
