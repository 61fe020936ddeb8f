"""A typed client for the JSON API, and workers that do a tenant's tasks. See docs/python.md."""

from marina.client.client import Client
from marina.client.errors import (
    Conflict,
    FieldError,
    Forbidden,
    Invalid,
    MarinaError,
    NotFound,
    QuotaExceeded,
    RateLimited,
    TooLarge,
    Unauthenticated,
    Unavailable,
)
from marina.client.jobs import Job, TaskFailed
from marina.client.records import (
    Case,
    CaseSummary,
    Event,
    Incident,
    Item,
    ItemSummary,
    Lease,
    NewCase,
    NewPerson,
    Result,
    Specification,
)
from marina.client.worker import Worker

__all__ = [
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
