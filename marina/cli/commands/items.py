"""`marina items` and `marina incidents`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Context, Option

from marina.cli import output, tenant
from marina.cli.output import AsJson
from marina.cli.tenant import DataText, Limit, Pairs, connect, plain
from marina.core.refusals import Cause, Refusal

if TYPE_CHECKING:
    from marina.client import Client, Item
    from marina.core.model import Decomposition, Specification, Task

Id = Annotated[str, Argument(help="The work item's id, such as 7:Check.")]
OfCase = Annotated[str, Option(help="Only those of this case.")]
As = Annotated[
    str, Option("--as", metavar="USER", help="Act as this person, by the worklist's rules.")
]
Override = Annotated[
    bool,
    Option("--override-four-eyes", help="End a task under four eyes as nobody. History shows it."),
]

_LISTED = {"id": "id", "specification": "specification.uri", "status": "status"}
_LISTED |= {"holder": "holder", "enabled": "enabled_at", "due": "due_at", "overdue": "overdue"}
_SHOWN = {heading.capitalize(): path for heading, path in _LISTED.items()}
_SHOWN |= {"Failures": "failures"}
_SHOWN |= {"Waits for": "awaits.name", "With key": "awaits.key"}
_INCIDENTS = {"id": "id", "time": "at", "task": "task", "cause": "message"}


def register(app: typer.Typer) -> None:
    commands = (
        list_items,
        worklist,
        show,
        claim,
        delegate,
        start,
        complete,
        throw,
        release,
        skip,
        suspend,
        resume,
        add_instance,
    )
    tenant.add_group(app, "items", "Find and do a tenant's work items.", *commands)
    purpose = "See and retry what failed without a caller to tell."
    tenant.add_group(app, "incidents", purpose, list_incidents, retry)


def list_items(
    context: Context,
    specification: Annotated[str, Argument(help="Only those of this one.")] = "",
    case: OfCase = "",
    task: Annotated[str, Option(help="Only items of the task with this id.")] = "",
    status: Annotated[
        list[str] | None, Option(help="enabled, fired, executing or suspended. Repeatable.")
    ] = None,
    overdue: Annotated[bool, Option("--overdue", help="Only those past their deadline.")] = False,
    search: tenant.Search = "",
    where: tenant.Where = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List the items that someone can act on."""
    found = connect(context).items.search(
        specification,
        case=case,
        task=task,
        status=status or (),
        overdue=overdue or None,
        q=search,
        where=where or (),
    )
    output.print_table(tenant.first(found, limit), _LISTED, as_json, "There is no such work.")


def worklist(
    context: Context,
    person: Annotated[str, Argument(help="Their user name.")],
    queue: Annotated[Literal["all", "held", "offered"], Option(help="Only this part.")] = "all",
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List what a person holds and is offered, the most urgent first."""
    found = tenant.first(connect(context).items.of_person(person, queue), limit)
    output.print_table(found, _LISTED | {"title": "title"}, as_json, f"{person} has no such work.")


def _task_of(client: "Client", item: str) -> "tuple[Specification, Task, Decomposition]":
    of = client.cases.get(item.partition(":")[0].partition(".")[0])
    model = tenant.model_of(client, of.specification.id, of.specification.version)
    known = [model.task(one.net, one.task) for one in of.items if one.id == item]
    if not (task := known[0] if known else model.find_task(item.partition(":")[2])):
        raise Refusal(Cause.NOT_FOUND, f"There is no work item {item}.")
    return model, task, model.parameters_of(task)


def show(context: Context, item: Id, as_json: AsJson = False) -> None:
    """Show an item with its input, and what it asks for."""
    from marina.cli.case_data.display import print_data, questions

    client = connect(context)
    found = client.items.get(item)
    output.print_record(plain(found), _SHOWN, as_json)
    if not as_json:
        model, _, declared = _task_of(client, item)
        print_data("Input", found.data)
        print_data("Asks for", questions(model, declared.outputs))


def _report(item: "Item", as_json: bool) -> None:
    output.report(plain(item), f"{item.id} is {item.status.replace('_', ' ')}.", as_json)


def claim(context: Context, item: Id, person: As, as_json: AsJson = False) -> None:
    """Take an item that is offered to a person."""
    claimed = connect(context).items.claim(item, person)
    output.report(plain(claimed), f"{person} has {claimed.id}.", as_json)


def delegate(
    context: Context,
    item: Id,
    to: Annotated[str, Argument(help="The user name of who gets it.")],
    person: As,
    override: Annotated[
        bool,
        Option("--override-four-eyes", help="Vouch that they did not do the other task in YAWL."),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Hand an item on to another person."""
    handed = connect(context).items.delegate(item, person, to, override)
    output.report(plain(handed), f"{to} has {handed.id}.", as_json)


def start(context: Context, item: Id, person: As = "", as_json: AsJson = False) -> None:
    """Check an item out. An enabled one gets a new id."""
    _report(connect(context).items.start(item, person), as_json)


def complete(
    context: Context,
    item: Id,
    pairs: Pairs = None,
    data: DataText = "",
    person: As = "",
    override: Override = False,
    as_json: AsJson = False,
) -> None:
    """Check an item in, after starting it if nobody has."""
    from marina.cli.case_data.arguments import given_data, json_data

    client = connect(context)
    if pairs:
        model, _, declared = _task_of(client, item)
        given = given_data(model, declared.outputs, pairs, data)
    else:
        given = json_data(data)
    _report(client.items.complete(item, given, person, override), as_json)


def throw(
    context: Context,
    item: Id,
    error: Annotated[str, Argument(help="The error's name, which the model catches.")],
    message: Annotated[str, Argument(help="What people are told.")] = "",
    person: As = "",
    override: Override = False,
    as_json: AsJson = False,
) -> None:
    """End an item's task with a business error."""
    ended = connect(context).items.throw(item, error, message, person, override)
    how = "Nothing catches it, so it is an incident." if ended.blocked else "It was caught."
    output.report(plain(ended), f"{ended.id} has ended with the error {error}. {how}", as_json)


def release(context: Context, item: Id, person: As = "", as_json: AsJson = False) -> None:
    """Give up a started item."""
    _report(connect(context).items.release(item, person), as_json)


def skip(
    context: Context, item: Id, person: As = "", override: Override = False, as_json: AsJson = False
) -> None:
    """Let the case go on without an item."""
    _report(connect(context).items.skip(item, person, override), as_json)


def suspend(context: Context, item: Id, person: As = "", as_json: AsJson = False) -> None:
    """Halt an item until it is resumed."""
    _report(connect(context).items.suspend(item, person), as_json)


def resume(context: Context, item: Id, person: As = "", as_json: AsJson = False) -> None:
    """Let a suspended item go on."""
    _report(connect(context).items.resume(item, person), as_json)


def add_instance(
    context: Context, item: Id, pairs: Pairs = None, data: DataText = "", as_json: AsJson = False
) -> None:
    """Add an instance to the multiple-instance task of an item."""
    from marina.cli.case_data.arguments import given_data

    client = connect(context)
    model, task, declared = _task_of(client, item)
    if not task.instances:
        raise Refusal(Cause.CONFLICT, f"{task.id} is not a multiple-instance task.")
    name = task.instances.parameter
    given = given_data(model, {name: declared.inputs[name]}, pairs or (), data)
    if list(given) != [name]:
        raise Refusal(Cause.INVALID, f"Give the new instance's {name}, and nothing else.")
    added = client.items.add_instance(item, given[name])
    sentence = f"Added {added.id if added else 'an instance'}."
    output.report({"item": plain(added)}, sentence, as_json)


def list_incidents(
    context: Context, case: OfCase = "", limit: Limit = 50, as_json: AsJson = False
) -> None:
    """List incidents, of the oldest case first."""
    found = tenant.first(connect(context).incidents.list(case), limit)
    output.print_table(found, _INCIDENTS, as_json, "There are no incidents.")


def retry(
    context: Context,
    incident: Annotated[str, Argument(help="Its id, such as 7:3.")],
    as_json: AsJson = False,
) -> None:
    """Do again what failed."""
    connect(context).incidents.retry(incident)
    output.report({"id": incident, "state": "retried"}, f"Retried {incident}.", as_json)
