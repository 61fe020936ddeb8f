"""What all of the dashboard's pages share."""

from datetime import datetime
from typing import Any

from fastapi import Request

from marina.core.sso import SsoSettings
from marina.store.fleet_events import FAILURES
from marina.store.form_store import OPERATOR, DatabaseFormStore
from marina.web.pages.site import Link, Site
from marina_management.dashboard import charts

ROWS = 50  # on a page
BRANCH_ROWS = 20  # that a branch of a tree loads at a time
RECENT_EVENTS = 8  # on the overview, and on the page of an engine or router

_NAVIGATION = [
    Link("Overview", "/"),
    Link("Tenants", "/tenants"),
    Link("Fleet", "/fleet"),
    Link("Incidents", "/incidents"),
    Link("Deliveries", "/deliveries"),
    Link("Models", "/references"),
    Link("Audit log", "/audit"),
]


def _frame(request: Request) -> dict[str, Any]:
    if not getattr(request.state, "logged_in", False):
        return {"sso": getattr(request.state, "sso", SsoSettings())}
    user = request.state.operator or "Operator"
    return {"navigation": _NAVIGATION, "user": user, "trends": request.app.state.trends}


def form_store(request: Request) -> DatabaseFormStore:
    management = request.app.state.management
    return DatabaseFormStore(management.database, management.vault, OPERATOR)


def _milliseconds(moment: datetime | None) -> int:
    return round(moment.timestamp() * 1000) if moment else 0


class _RefreshingSite(Site):
    def cookie(self, request: Request, purpose: str) -> str:
        """Hides what is shown only once from an open page's refresh, which would use it up."""
        if purpose in ("flash", "unsent") and "x-refresh" in request.headers:
            return ""
        return super().cookie(request, purpose)


site = _RefreshingSite(
    "marina_admin", "marina_management.dashboard", frame=_frame, store=form_store
)
site.templates.tests["failure"] = FAILURES.__contains__
site.templates.filters.update(ms=_milliseconds, charts=charts.charts, sparkline=charts.sparkline)
