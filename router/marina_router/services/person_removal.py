"""Removes a person, and takes back the work that they hold or have checked out."""

from marina.core.items import Actor
from marina.core.views import Items
from marina.runtime.retry import ignoring_refusals
from marina.store.people import Person, Roster
from marina.store.search import ItemFilter
from marina_router.routing.router import Tenant
from marina_router.services.cases import run
from marina_router.services.offline.checkouts import revoke_all_of
from marina_router.services.offline.phones import record_tokens
from marina_router.services.people import Change, change_roster, release_command
from marina_router.services.search import find_items


async def remove_person(
    tenant: Tenant, person: Person, actor: Actor, change: Change | None = None
) -> None:
    """Remove a person, and give their work back to those to whom it was offered.

    What their devices return afterwards is kept for an administrator.
    """

    def remove(roster: Roster) -> None:
        roster.people.pop(person.id, None)

    await record_tokens(tenant, person)
    await _release_all(tenant, person, actor)
    await change_roster(tenant, remove, change)
    await _release_all(tenant, person, actor)  # what reached them in between


async def _release_all(tenant: Tenant, person: Person, actor: Actor) -> None:
    await revoke_all_of(tenant, person, actor.name)
    as_holder, cursor = Actor(actor.name, person.holder, performer=actor.holder), ""
    while True:
        page = await find_items(tenant, ItemFilter(holder=person.holder), cursor)
        for row in page.rows:
            release = release_command(f"{row.path}:{row.task}", row.status)
            with ignoring_refusals():
                await run(tenant, row.number, as_holder, release, Items)
        if not (cursor := page.cursor):
            return
