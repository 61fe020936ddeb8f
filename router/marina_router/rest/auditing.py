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
    operation = call.operation
    number = _number_in(getattr(asked, "case", None) or getattr(asked, "item", None))
    if operation.media_type not in ("", SVG):
        await audit.export(call.tenant, call.scope["path"].removeprefix(PREFIX), number)
    elif operation.path.startswith(ABOUT_CASES):
        audit.look(call.tenant, number)


def record_denial(call: Call, in_path: dict[str, str]) -> None:
    audit.denied(call.tenant, _number_in(in_path.get("case_id") or in_path.get("item_id")))


def _number_in(id: object) -> int:
    """The case number in the id of a case or item, or 0."""
    if id:
        with ignoring_refusals():
            return case_number(str(id).partition(":")[0])
    return 0
