"""A tenant's people: reading and importing them, and their passwords."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError
from sqlalchemy import Connection

from marina.core.audiences import PERSON
from marina.core.caching import cached_async
from marina.core.commands import AnyCommand, ReleaseItem, ResumeItem, Together
from marina.core.items import Status
from marina.core.refusals import Cause, Refusal
from marina.core.spreadsheets import fold, refusal_at
from marina.store.people import Kind, Person, Roster, edit_roster, read_roster
from marina.store.secrets import PUBLIC_PASSWORD, is_public, yawl_digest
from marina_router.routing.router import Tenant
from marina_router.services.resourcing import edits
from marina_router.services.resourcing.changes import Imported, import_into
from marina_router.services.resourcing.edits import Merged, PersonEntry, UnitEntry
from marina_router.services.resourcing.imports import Listing, read_people
from marina_router.services.resourcing.organisation import Organisation, login_key

Result = TypeVar("Result")

SHORTEST_PASSWORD = 8
MOST_PASSWORDS = 1000
NEW_UNIT = "new"

# Stands in for `Tenant.change`, for a caller that keeps its reply in the same transaction.
Change = Callable[[Callable[[Connection, int], Any]], Awaitable[Any]]

# OWASP's recommended minimum. What it hashes is YAWL's digest, so exported passwords carry over.
_hasher = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)
_hashing = ThreadPoolExecutor(2, "passwords")


@cached_async
async def organisation_of(tenant: Tenant) -> Organisation:
    return Organisation(await tenant.read(read_roster))


async def change_roster(
    tenant: Tenant, edit: Callable[[Roster], Result], change: Change | None
) -> Result:
    query = partial(edit_roster, edit=edit)
    result: Result = await (change(query) if change else tenant.change(query))
    return result


async def preview_file(tenant: Tenant, data: bytes) -> Imported:
    """Work out what `import_file` would do or refuse now, and change nothing."""
    listing = await _read_file(tenant, data)
    digests = _new_digests(await organisation_of(tenant), listing.people)
    roster = await tenant.read(read_roster)
    return await asyncio.to_thread(import_into, roster, listing, digests)


async def import_file(
    tenant: Tenant, data: bytes, change: Change | None = None, fingerprint: str = ""
) -> Imported:
    """Import the people and units in a file.

    All or nothing. With a preview's `fingerprint`, only if the changes are still those.
    """
    listing = await _read_file(tenant, data)
    hashes = await _new_hashes(tenant, listing.people)

    def merge(roster: Roster) -> Imported:
        imported = import_into(roster, listing, hashes)
        if fingerprint not in ("", imported.fingerprint):
            raise Refusal(
                Cause.CONFLICT,
                "People have changed since the preview, so nothing was imported. Check it again.",
            )
        return imported

    return await change_roster(tenant, merge, change)


async def _read_file(tenant: Tenant, data: bytes) -> Listing:
    units = (await organisation_of(tenant)).units.values()
    known = {(unit.kind, fold(unit.name)) for unit in units}
    listing = await tenant.router.sandbox.run(
        read_people, data, known, tenant=tenant.id, seconds=30.0
    )
    if not listing.people and not listing.units:
        raise Refusal(Cause.INVALID, "The file lists nobody.")
    edits.check_entries(listing.people)
    return listing


async def put_people(
    tenant: Tenant, people: list[PersonEntry], units: list[UnitEntry], change: Change | None = None
) -> Merged:
    """Add or update people and units: all of them, or none."""
    edits.check_entries(people)
    hashes = await _new_hashes(tenant, people)
    issuer = tenant.record.settings.sso.issuer
    merge = partial(edits.merge, people=people, units=units, hashes=hashes, issuer=issuer)
    return await change_roster(tenant, merge, change)


async def put_unit(tenant: Tenant, unit_id: str, kind: Kind, **fields: str) -> None:
    """Change a role, position, capability or group, or add one if `unit_id` is empty."""
    await tenant.change(edit_roster, lambda roster: edits.put_unit(roster, unit_id, kind, **fields))


async def remove_unit(tenant: Tenant, unit_id: str) -> None:
    await tenant.change(edit_roster, lambda roster: edits.remove_unit(roster, unit_id))


async def map_names(tenant: Tenant, chosen: dict[tuple[str, str], str]) -> None:
    """Say whom models mean by a kind and a name: the id of a person or unit, or `NEW_UNIT`."""

    def edit(roster: Roster) -> None:
        edits.map_names(roster, chosen)
        for (kind, written), target in chosen.items():
            if target == NEW_UNIT and kind != PERSON:
                edits.put_unit(roster, "", Kind(kind), written, "")

    await tenant.change(edit_roster, edit)


async def _new_hashes(tenant: Tenant, people: list[PersonEntry]) -> dict[str, str]:
    digests = _new_digests(await organisation_of(tenant), people)
    return {
        login: await _hash_in_thread(tenant, partial(_hasher.hash, digest))
        for login, digest in digests.items()
    }


def _new_digests(organisation: Organisation, people: list[PersonEntry]) -> dict[str, str]:
    digests = {}
    for entry in people:
        known = organisation.by_login.get(login_key(entry.login))
        if entry.keeps_password and known and known.password:
            continue
        if 0 < len(entry.password) < SHORTEST_PASSWORD:
            problem = f"A password needs at least {SHORTEST_PASSWORD} characters."
            raise refusal_at(entry.line, problem, "password")
        if entry.password and is_public(yawl_digest(entry.password)):
            raise refusal_at(entry.line, f"{PUBLIC_PASSWORD} Choose another.", "password")
        if entry.password:
            digests[entry.login] = yawl_digest(entry.password)
        elif entry.yawl_digest and not is_public(entry.yawl_digest):
            digests[entry.login] = entry.yawl_digest
    if len(digests) > MOST_PASSWORDS:
        raise Refusal(
            Cause.LIMIT, f"One import may set {MOST_PASSWORDS} passwords. Split the file."
        )
    return digests


async def verify_password(tenant: Tenant, person: Person | None, password: str) -> bool:
    """Check a password. It takes as long for a person who does not exist."""

    def verify() -> bool:
        if not person or not person.password:
            _hasher.hash(password)
            return False
        with suppress(VerificationError, InvalidHashError):
            return _hasher.verify(person.password, yawl_digest(password))
        return False

    return await _hash_in_thread(tenant, verify)


async def _hash_in_thread(tenant: Tenant, hashing: Callable[[], Result]) -> Result:
    """Compute a password hash in a thread.

    One hash at a time, so that neither an import nor a guesser holds up others' logins.
    """
    async with tenant.traffic.hashing:
        return await asyncio.get_running_loop().run_in_executor(_hashing, hashing)


def release_command(item_id: str, status: str) -> AnyCommand:
    """The command that releases an item. A suspended one is resumed first, to be offered."""
    release = ReleaseItem(item_id)
    return Together([ResumeItem(item_id), release]) if status == Status.SUSPENDED else release
