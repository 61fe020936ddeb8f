"""Work that somebody assigns, delegates or offers is new to whoever gets it, whatever its age."""

from collections.abc import Sequence
from contextlib import suppress

from marina.core.items import Item
from marina.core.refusals import Refusal
from marina.runtime.background import now_ms
from marina.store import attendance
from marina.store.search import Position
from marina_router.routing.router import Tenant

_MOST_MARKED = 2000


async def note_handover(tenant: Tenant, number: int, items: Sequence[Item]) -> None:
    handed = (tenant.id, number, [item.serial for item in items], now_ms())
    with suppress(Refusal):  # the work has changed hands, whatever becomes of the mark
        await tenant.router.database.write(attendance.put_handovers, *handed)


async def handed_over_since(tenant: Tenant, moment: int) -> tuple[Position, ...]:
    return tuple(await tenant.read(attendance.read_handovers, moment, _MOST_MARKED))
