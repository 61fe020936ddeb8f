"""What the dashboard's routes take from a request."""

from typing import Annotated

from fastapi import Depends, Path, Query, Request

from marina.schemas.management.monitoring import INCIDENT_CURSOR
from marina_management.context import ManagementContext

_LARGEST_ID = 2**62
_NAME = r"^[\x20-\x7e]{0,200}$"


async def management_of(request: Request) -> ManagementContext:
    management: ManagementContext = request.app.state.management
    return management


def caller_of(request: Request) -> str:
    return request.client.host if request.client else "unknown"


async def actor_of(request: Request) -> str:
    name = getattr(request.state, "operator", "")
    return f"{name and f'{name} on '}{request.app.state.face} from {caller_of(request)}"


Management = Annotated[ManagementContext, Depends(management_of)]
Actor = Annotated[str, Depends(actor_of)]
Id = Annotated[int, Path(ge=1, le=_LARGEST_ID)]
AfterId = Annotated[int, Query(ge=0, le=_LARGEST_ID)]
AfterIncident = Annotated[str, Query(pattern=f"^{INCIDENT_CURSOR}$")]
Words = Annotated[str, Query(pattern=_NAME)]
