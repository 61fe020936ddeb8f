"""What a person may do with a model's cases beyond their own work: look them up, or lead.

A role has rights, each for one model or for all. An administrator has them all. Whoever leads may
also look up. A page that lists cases, work or figures filters by `allowed_specifications`, and one
that shows a single thing asks `may`.
"""

from marina.core.caching import cached_async
from marina.core.refusals import Cause, Refusal, no_such_case
from marina.store.people import ALL_MODELS as ALL_MODELS
from marina.store.people import Grant as Grant
from marina.store.people import Person
from marina.store.people import Right as Right
from marina.store.search import CaseRow
from marina_router.routing.router import Tenant
from marina_router.services.people import Change, change_roster, organisation_of
from marina_router.services.resourcing import edits
from marina_router.services.resourcing.organisation import Organisation, lineage
from marina_router.services.search import case_row
from marina_router.services.specifications import all_uploads


def models_of(organisation: Organisation, person: Person, right: Right) -> set[str]:
    """The keys of the models for which a person has a right. `ALL_MODELS` may be among them."""
    if person.administrator:
        return {ALL_MODELS}
    units = (unit for own in person.units for unit in lineage(organisation.units, own))
    grants = (grant for unit in units for grant in unit.rights)
    return {grant.model for grant in grants if grant.right in (right, Right.LEAD)}


def rights_of(organisation: Organisation, person: Person) -> set[Right]:
    """The rights that a person has for at least one model."""
    return {right for right in Right if models_of(organisation, person, right)}


async def allowed_specifications(
    tenant: Tenant, person: Person, right: Right, among: tuple[int, ...] | None = None
) -> tuple[int, ...] | None:
    """Narrows a filter of specification ids to a person's right. None stands for all."""
    models = models_of(await organisation_of(tenant), person, right)
    if ALL_MODELS in models:
        return among
    versions = await _versions(tenant) if models else {}
    allowed = {id for model in models for id in versions.get(model, ())}
    return tuple(sorted(allowed if among is None else allowed.intersection(among)))


async def may(tenant: Tenant, person: Person, right: Right, specification_id: int) -> bool:
    return bool(await allowed_specifications(tenant, person, right, (specification_id,)))


async def visible_case(tenant: Tenant, person: Person, number: int) -> CaseRow:
    """Reads a case that a person may look up. Any other looks like one that does not exist."""
    row = await case_row(tenant, number)
    if not await may(tenant, person, Right.LOOK_UP, row.specification_id):
        raise no_such_case(number)
    return row


async def grant(tenant: Tenant, role: str, right: Grant) -> None:
    """Gives a right to the role with this id."""
    await _check_models(tenant, [right])
    await _change(tenant, role, lambda held: [*held, right])


async def revoke(tenant: Tenant, role: str, right: Grant) -> None:
    await _change(tenant, role, lambda held: [one for one in held if one != right])


async def set_rights(
    tenant: Tenant, role: str, grants: list[Grant], change: Change | None = None
) -> None:
    """Replaces the rights of the role with this id."""
    await _check_models(tenant, grants)
    await _change(tenant, role, lambda _: grants, change)


async def _change(
    tenant: Tenant, role: str, edit: edits.RightsEdit, change: Change | None = None
) -> None:
    await change_roster(tenant, lambda roster: edits.change_rights(roster, role, edit), change)


async def _check_models(tenant: Tenant, grants: list[Grant]) -> None:
    if unknown := {one.model for one in grants} - {ALL_MODELS, *await _versions(tenant)}:
        raise Refusal(Cause.NOT_FOUND, f"There is no specification {min(unknown)[:100]}.")


@cached_async
async def _versions(tenant: Tenant) -> dict[str, list[int]]:
    """The ids of each model's versions, unloaded ones too."""
    versions: dict[str, list[int]] = {}
    for record in await all_uploads(tenant):
        versions.setdefault(record.key, []).append(record.id)
    return versions
