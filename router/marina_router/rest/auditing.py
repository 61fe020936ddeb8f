"""Records the looks and exports of the JSON API, as each operation's definition implies them.

Changes are recorded by the services that make them.
"""

from marina.runtime.retry import ignoring_refusals
from marina.schemas.operations import PREFIX, SVG
from marina_router.rest.calls import Call
from marina_router.services import audit
from marina_router.services.cases import case_number

ABOUT_CASES = (
    *("/cases", "/items", "/people/{login}/work", "/reports/cases"),
    *("/incidents", "/messages", "/checkouts"),
)


async def record_read(call: Call, asked: object) -> None:
    """Call it once a GET has its reply, and before that is sent."""
    operation, number = call.operation, 0
    if named := getattr(asked, "case", None) or getattr(asked, "item", None):
        with ignoring_refusals():
            number = case_number(str(named).partition(":")[0])
    if operation.media_type not in ("", SVG):
        await audit.export(call.tenant, call.scope["path"].removeprefix(PREFIX), number)
    elif operation.path.startswith(ABOUT_CASES):
        audit.look(call.tenant, number)
