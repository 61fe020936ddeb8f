"""Work items."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import field

from marina.schemas.fields import (
    CaseId,
    Comparisons,
    Data,
    Limit,
    Name,
    OneOrMore,
    Record,
    Request,
    Text,
    Values,
    Words,
    doc,
    matching,
    one_of,
)
from marina.schemas.operations import Mode, Resource, operation, paged
from marina.schemas.scopes import READ, WORK
from marina.schemas.specifications import SpecificationFilter, SpecificationName

OpenStatus = Literal["enabled", "fired", "executing", "suspended"]
Status = Literal[
    OpenStatus,
    "parent",
    "complete",
    "forced_complete",
    "failed",
    "cancelled",
    "cancelled_by_case",
    "withdrawn",
    "discarded",
]
Output = Annotated[
    Values, doc("The task's outputs. One that is left out takes the input of that name.")
]


ErrorName = Annotated[Name, doc("What the model catches.", "Declined")]
ErrorMessage = Annotated[Text, doc("For people, and for the model's `errorMessageVariable`.")]
AsPerson = Annotated[Text, doc("The user name of whom to act as, under the worklist's rules.", "")]
OverrideFourEyes = Annotated[
    bool, doc("Ends a task under four eyes without a person. History shows it.", False)
]


class MessageAddress(Record, frozen=True):
    name: str
    key: str


class ItemSummary(Record, frozen=True):
    id: str
    case: str
    specification: SpecificationName
    net: str
    task: str
    status: Annotated[str, one_of(Status)]
    holder: Annotated[str | None, doc("Who has it.", "service", "lease", "person:4")]
    enabled_at: datetime
    due_at: Annotated[
        datetime | None,
        doc("Its deadline. Outside a search, an item without one has the end of its timer here."),
    ]
    overdue: Annotated[bool, doc("Its deadline has passed.")]


class WorklistEntry(ItemSummary, frozen=True):
    task_title: Annotated[str, doc("What the portal calls its task.", "Check the plan")]
    title: Annotated[str, doc("What it is about. Empty if that is not known.", "Permit for Ada")]


class Item(ItemSummary, frozen=True):
    started_at: datetime | None
    started_by: str | None
    held_until: datetime | None
    timer_ends_at: datetime | None
    failures: int
    blocked: Annotated[bool, doc("It waits for a retry or a timer.")]
    data: Annotated[Data | None, doc("Its input.")]
    awaits: Annotated[MessageAddress | None, doc("The message that it waits for.")] = None


class AddedInstance(Record, frozen=True):
    item: Annotated[Item | None, doc("Null for a composite task, whose instances are nets.")]


class ItemSearch(SpecificationFilter, frozen=True):
    case: CaseId = ""
    task: Text = ""
    status: Annotated[OneOrMore[OpenStatus], doc("Any of these.")] = []
    overdue: Annotated[bool | None, doc("Only those that are overdue, or are not.")] = None
    q: Words = ""
    where: Comparisons = []


class WorklistQuery(Request, frozen=True):
    person: str = field(name="login")
    queue: Annotated[
        Literal["all", "held", "offered"],
        doc("`offered` has what they can claim, also as a stand-in."),
    ] = "all"


class WorklistPaging(Request, frozen=True):
    cursor: Annotated[
        str,
        matching("(-?[0-9]{1,15}_[0-9]{1,15}_[0-9]{1,15})?", "be the next_cursor of a page"),
        doc("The `next_cursor` of the page before."),
    ] = ""
    limit: Limit = 50


class OfItem(Request, frozen=True):
    item: Annotated[str, doc("The work item's id.", "7:Check")] = field(name="item_id")


class ItemAction(OfItem, frozen=True):
    person: AsPerson = ""


class ItemSkip(ItemAction, frozen=True):
    override_four_eyes: OverrideFourEyes = False


class ItemClaim(OfItem, frozen=True):
    person: Annotated[Name, doc("The user name of whom to act as.", "clerk1")]


class ItemDelegation(ItemClaim, frozen=True):
    to: Annotated[Name, doc("The user name of who gets it.", "clerk2")]
    override_four_eyes: Annotated[
        bool, doc("An administrator's word that `to` did not do the other task in YAWL.", False)
    ] = False


class ItemCompletion(OfItem, frozen=True):
    data: Output = {}
    person: AsPerson = ""
    override_four_eyes: OverrideFourEyes = False


class ItemError(OfItem, frozen=True):
    error: ErrorName
    message: ErrorMessage = ""
    person: AsPerson = ""
    override_four_eyes: OverrideFourEyes = False


class NewInstance(OfItem, frozen=True):
    value: Annotated[Any, doc("Of the parameter that differs between the instances.")]


class Items(Resource[Mode], scope=WORK, per_model=True):
    search = paged(
        "GET /items",
        ItemSearch,
        ItemSummary,
        "Finds the items that someone can act on, those of the oldest case first.",
        scope=READ | WORK,
    )
    of_person = paged(
        "GET /people/{login}/work",
        WorklistQuery,
        WorklistEntry,
        "Lists what a person holds and is offered, the most urgent first.",
        paging=WorklistPaging,
        scope=READ | WORK,
    )
    get = operation(
        "GET /items/{item_id}",
        OfItem,
        Item,
        "Shows it. One that has not been started shows the input that it would get now, if it can.",
        scope=READ | WORK,
    )
    claim = operation(
        "POST /items/{item_id}/claim",
        ItemClaim,
        Item,
        "Gives it to a person to whom it is offered. If that starts it, the reply has its new id.",
    )
    delegate = operation(
        "POST /items/{item_id}/delegate",
        ItemDelegation,
        Item,
        "Hands it on, as a person who has that privilege, leads the team or administers.",
    )
    start = operation(
        "POST /items/{item_id}/start",
        ItemAction,
        Item,
        "Checks it out. An enabled item gives way to a child with a new id, which the reply has.",
    )
    complete = operation(
        "POST /items/{item_id}/complete",
        ItemCompletion,
        Item,
        "Checks it in, after starting it if nobody has.",
    )
    throw = operation(
        "POST /items/{item_id}/throw",
        ItemError,
        Item,
        "Ends its task with a business error. One that nothing catches becomes an incident.",
    )
    release = operation(
        "POST /items/{item_id}/release",
        ItemAction,
        Item,
        "Gives up a started item, for anyone to take.",
    )
    skip = operation(
        "POST /items/{item_id}/skip", ItemSkip, Item, "Lets the case go on without it."
    )
    suspend = operation(
        "POST /items/{item_id}/suspend", ItemAction, Item, "Halts it until resumed."
    )
    resume = operation("POST /items/{item_id}/resume", ItemAction, Item, "Ends its suspension.")
    add_instance = operation(
        "POST /items/{item_id}/instances",
        NewInstance,
        AddedInstance,
        "Adds an instance to the dynamic multiple-instance task that the item belongs to.",
        status=201,
    ).giving(lambda added: added.item)
