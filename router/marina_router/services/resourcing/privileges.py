"""What a person may do with a work item."""

from enum import StrEnum

from marina.core.audiences import is_pileable
from marina.core.items import STARTABLE, Item, Status, person_in
from marina.core.model import Resourcing
from marina.store.people import Kind, Person
from marina_router.services.resourcing.allocation import allocator_of
from marina_router.services.resourcing.organisation import Organisation


class ItemAction(StrEnum):
    CLAIM = "claim"
    START = "start"
    FILL = "fill"  # save a draft, or complete
    RELEASE = "release"
    DELEGATE = "delegate"
    SUSPEND = "suspend"
    RESUME = "resume"
    SKIP = "skip"
    OFFER = "offer"


_NOT_WHILE_SUSPENDED = {ItemAction.START, ItemAction.FILL, ItemAction.SKIP, ItemAction.SUSPEND}
_PRIVILEGES = {
    ItemAction.SKIP: "canSkip",
    ItemAction.SUSPEND: "canSuspend",
    ItemAction.DELEGATE: "canDelegate",
    ItemAction.RELEASE: "canDeallocate",
}


def granted(organisation: Organisation, resourcing: Resourcing, person: Person) -> set[str]:
    return {
        name
        for name, privilege in resourcing.privileges.items()
        if privilege.everyone
        or any(organisation.person(written) == person for written in privilege.participants)
        or any(person.id in organisation.members(Kind.ROLE, role) for role in privilege.roles)
    }


def allowed_actions(
    organisation: Organisation,
    resourcing: Resourcing,
    person: Person,
    item: Item,
    leads: bool = False,
) -> set[ItemAction]:
    """What a person may do with an item that they hold, are offered, lead or administer."""
    acts = set()
    if person.administrator:
        acts |= {ItemAction.SKIP, ItemAction.SUSPEND}
    # A lead moves work between people, and leaves alone what a worker or a device holds.
    if person.administrator or (leads and (not item.holder or person_in(item.holder))):
        acts |= {ItemAction.DELEGATE, ItemAction.RELEASE if item.holder else ItemAction.OFFER}
    if item.is_free:
        acts |= {ItemAction.CLAIM, ItemAction.START}
    elif item.holder == person.holder:
        acts |= _of_holder(resourcing, granted(organisation, resourcing, person), item)
    if item.status is Status.SUSPENDED:
        resume = {ItemAction.RESUME} if ItemAction.SUSPEND in acts else set()
        return acts - _NOT_WHILE_SUSPENDED | resume
    return acts


def _of_holder(resourcing: Resourcing, privileges: set[str], item: Item) -> set[ItemAction]:
    # Where a model is silent on privileges, what one has claimed one may give back.
    own_choice = not resourcing.privileges and not allocator_of(resourcing)
    passing_on = {"canDelegate", "canReallocateStateless", "canReallocateStateful"}
    allowed = {
        ItemAction.START: item.status in STARTABLE,
        ItemAction.FILL: item.status is Status.EXECUTING,
        ItemAction.RELEASE: own_choice or "canDeallocate" in privileges,
        ItemAction.DELEGATE: bool(passing_on & privileges),
        ItemAction.SUSPEND: "canSuspend" in privileges,
        ItemAction.SKIP: "canSkip" in privileges,
    }
    return {act for act, may in allowed.items() if may}


def why_not(act: ItemAction, resourcing: Resourcing, person: Person, item: Item) -> str:
    """Explains an action that is not among the `allowed_actions`."""
    if item.holder not in ("", person.holder):
        return "Somebody else has this work item."
    refused = f"You cannot {'fill in' if act is ItemAction.FILL else act} this item"
    if item.status is Status.SUSPENDED and act in _NOT_WHILE_SUSPENDED:
        return f"{refused}: it is suspended."
    if act in _PRIVILEGES and not person.administrator:
        if not item.holder and _PRIVILEGES[act] in resourcing.privileges:
            return f"{refused}: claim it first."
        if item.holder or act is not ItemAction.RELEASE:
            return f"{refused}: its task does not give you the privilege {_PRIVILEGES[act]}."
    return f"{refused}."


def may_pile(organisation: Organisation, resourcing: Resourcing, person: Person) -> bool:
    if "canPile" in resourcing.privileges:
        return "canPile" in granted(organisation, resourcing, person)
    return is_pileable(resourcing)


def keeps_draft_on_delegation(
    organisation: Organisation, resourcing: Resourcing, person: Person
) -> bool:
    privileges = granted(organisation, resourcing, person)
    stateless = "canReallocateStateless" in privileges and "canReallocateStateful" not in privileges
    return person.administrator or not stateless
