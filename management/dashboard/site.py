"""What all of the dashboard's pages share."""

from datetime import datetime
from typing import Any

from fastapi import Request

from management.dashboard import charts
from router.form_store import OPERATOR, DatabaseFormStore
from router.pages.site import Link, Site

ROWS = 50  # on a page
TWIGS = 20  # that a branch of a tree loads at a time

_NAVIGATION = [
    Link("Overview", "/"),
    Link("Tenants", "/tenants"),
    Link("Fleet", "/fleet"),
    Link("Incidents", "/incidents"),
    Link("Deliveries", "/deliveries"),
    Link("Audit log", "/audit"),
]


def _frame(request: Request) -> dict[str, Any]:
    if not getattr(request.state, "logged_in", False):
        return {}
    return {"navigation": _NAVIGATION, "user": "Operator", "trends": request.app.state.trends}


def _store(request: Request) -> DatabaseFormStore:
    office = request.app.state.office
    return DatabaseFormStore(office.database, office.vault, OPERATOR)


def _milliseconds(moment: datetime | None) -> int:
    return round(moment.timestamp() * 1000) if moment else 0


site = Site("marina_admin", "management.dashboard", frame=_frame, store=_store)
site.templates.filters.update(ms=_milliseconds, charts=charts.charts, sparkline=charts.sparkline)
