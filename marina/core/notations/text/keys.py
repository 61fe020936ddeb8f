"""Every key of the notation, with its form and meaning. The reader and the JSON Schema use it."""

from typing import NamedTuple

from marina.core.model import Gate
from marina.core.notations.text import attributes

JOINS = {"all": Gate.AND, "any": Gate.XOR, "started": Gate.OR}
SPLITS = {"first": Gate.XOR, "every": Gate.OR}
DOERS = ("person", "worker", "engine", "nobody")
PRIVILEGES = {
    "suspend": "canSuspend",
    "release": "canDeallocate",
    "delegate": "canDelegate",
    "reallocate": "canReallocateStateful",
    "reallocate_afresh": "canReallocateStateless",
    "skip": "canSkip",
    "pile": "canPile",
}
SECONDARY = {
    "users": "participant",
    "roles": "role",
    "resources": "nonHumanResource",
    "categories": "nonHumanCategory",
}


class Key(NamedTuple):
    form: str | tuple[str, ...]  # a definition of the JSON Schema, or the words allowed
    help: str


def _plain(table: dict[str, attributes.Attribute]) -> dict[str, Key]:
    forms = {"flag": "flag", "names": "names"}
    keys = {key: Key(forms.get(one.kind, "text"), one.help) for key, one in table.items()}
    return keys | {"with": Key("texts", "Any other extended attributes, such as settings.")}


_NAME = {"name": Key("text", "What people see it called.")}
_DESCRIPTION = {"description": Key("text", "What it is for.")}
_LOG = {"log": Key("log", "YAWL's log predicates.")}

LOG = {"start": Key("text", "Logged at the start."), "completion": Key("text", "And at the end.")}
VARIABLE = {
    "type": Key("type", "Such as text, integer, decimal, boolean, date, file or list of text."),
    "initial": Key("anything", "Its value when the case or subnet starts."),
    "default": Key("anything", "What it is when a caller leaves it out or empty."),
    "required": Key("flag", "A form does not take it empty."),
    "element": Key("flag", "It is the global XSD element of its name, and has no type."),
    **_DESCRIPTION,
    **_LOG,
    **_plain(attributes.OF_VARIABLES),
}
SOURCE = {
    "from": Key("text", "An expression, such as cost * 2."),
    "text": Key("text", "Text, in which {expressions} are filled in."),
    "xquery": Key("text", "The whole query, in XQuery."),
}
PARAMETER = SOURCE | VARIABLE
CONDITION = {
    "race": Key("names", "Offers these tasks, and the first to start withdraws the others."),
    "end": Key("flag", "This is the end of the net, under a name of its own."),
    **_NAME,
    **_DESCRIPTION,
}
DECOMPOSITION = {"id": Key("text", "The root element of the task's data."), **_NAME, **_DESCRIPTION}
INSTANCES = {
    "minimum": Key("expression", "The fewest instances. 1 if left out."),
    "maximum": Key("expression", "The most instances."),
    "threshold": Key("expression", "The task ends when so many have. All if left out."),
    "dynamic": Key("flag", "Instances may be added while it runs."),
    "source": Key("text", "XQuery for the data to split."),
    "splitter": Key("text", "XQuery that gives an element for each instance."),
    "output": Key("text", "XQuery for the result of one instance."),
    "joiner": Key("text", "XQuery that joins the results."),
}
CONFIGURATION = {
    "join": Key("names", 'Ports such as "A + B" or "A = blocked".'),
    "split": Key("names", 'Ports such as "A + B" or "A = blocked".'),
    "cancellation": Key(("activated", "blocked"), "Whether it cancels."),
    "minimum_increase": Key("text", "How far the minimum of instances may be raised."),
    "maximum_decrease": Key("text", "How far the maximum may be lowered."),
    "threshold_increase": Key("text", "How far the threshold may be raised."),
    "static": Key("flag", "No instances may be added."),
}
PEOPLE = {
    "role": Key("names", "The roles that are offered the work. $name reads a variable."),
    "user": Key("names", "The users who are offered the work. $name reads a variable."),
    "not_by": Key("names", "Four eyes: whoever did these tasks may not do this one."),
    "same_as": Key("text", "Only whoever did that task is offered this one."),
    "allocate": Key("selector", "Gives the work to one person, such as by ShortestQueue."),
    "auto_start": Key("flag", "The work starts as soon as someone has it."),
    "may": Key("anything", f"What its holder may do: {', '.join(PRIVILEGES)}."),
    "offer": Key(("system", "user"), "With user, an administrator offers the work."),
    "filters": Key("selector", "YAWL's filters, each with its parameters."),
    "constraints": Key("selector", "YAWL's constraints, each with its parameters."),
    "needs": Key("anything", f"Secondary resources, by kind: {', '.join(SECONDARY)}."),
}
ACTIONS = {
    "http": Key("text", "Calls a URL, such as GET https://example.org/cars/{plate}."),
    "receive": Key("text", "Waits for the message of this name."),
    "send": Key("text", "Sends the message of this name, with what the task reads."),
    "throw": Key("text", "Ends with the business error of this name."),
    "mail": Key("text", "Sends mail to these addresses, such as {email}."),
    "letter": Key("text", "Fills this template into a PDF, which is the file that it writes."),
    "set": Key("parameters", "Works out variables, each from an expression."),
    "codelet": Key("text", "The codelet that does the work."),
    "subnet": Key("text", "The subnet that does the work."),
    "wait": Key("text", "Only waits: for a duration, or until a date or $variable."),
}
TASK = {
    **_NAME,
    **_DESCRIPTION,
    "reads": Key("parameters", "The variables that it is given."),
    "writes": Key("parameters", "The variables that it fills in."),
    "outputs": Key("parameters", "Outputs that are not written to a variable of their name."),
    "order": Key("names", "The order of its form, if not that of reads and writes."),
    "next": Key("next", "A task, a list of tasks in parallel, or tasks with their conditions."),
    "choose": Key(tuple(SPLITS), "Whether the first or every true condition of next is taken."),
    "join": Key(tuple(JOINS), "Waits for all flows, for any one, or for all that were started."),
    "cancels": Key("names", "The tasks that it stops or withdraws when it ends."),
    "removes": Key("names", 'YAWL\'s exact cancellation set. "A -> B" is a flow.'),
    "by": Key(DOERS, "Who does it. A task that nobody does only routes."),
    **PEOPLE,
    **ACTIONS,
    "key": Key("expression", "Which message is meant, such as an invoice number."),
    "message": Key("text", "What a thrown error says. {expressions} are filled in."),
    "headers": Key("texts", "The headers of the HTTP call."),
    "body": Key("anything", "The body of the HTTP call: text, or members for a JSON object."),
    "service": Key("text", "The URI of the YAWL service that does the work."),
    "timer": Key("text", "Cuts the task short: after a duration, or at a date or $variable."),
    "timer_from": Key(("offer", "start"), "When the timer begins to run."),
    "workdays": Key("flag", "The timer counts working days only."),
    "for_each": Key("text", 'One instance for each entry of a list: "line in lines".'),
    "collect": Key("text", 'Gathers an output of each instance: "review into reviews".'),
    "instances": Key("instances", "Bounds and queries of its instances."),
    "configurable": Key("configuration", "A reference model lets its users block or hide it."),
    "default_configuration": Key("configuration", "What holds where they do not choose."),
    "form": Key("text", "The URL of a custom form."),
    "decomposition": Key("decomposition", "Its decomposition in YAWL, if not named like it."),
    **_LOG,
    **_plain(attributes.OF_TASKS),
}
_NET = {
    "input": Key("variables", "The variables that it is given at the start."),
    "output": Key("variables", "The variables that are its result."),
    "variables": Key("variables", "Its other variables."),
    "start": Key("names", "The task to start with, if not the first. Several race."),
    "tasks": Key("tasks", "The tasks by name. Each leads to the next, unless it says otherwise."),
    **_LOG,
}
SUBNET = {**_NAME, **_DESCRIPTION, **_NET, **_plain(attributes.OF_WORK)}
MODEL = {
    "model": Key("text", "The name by which cases are launched."),
    "version": Key("text", "Two whole numbers, such as 1.0, which it is if left out."),
    "title": Key("text", "What people see it called."),
    **_DESCRIPTION,
    "authors": Key("names", "Who wrote it."),
    "identifier": Key("text", "YAWL's identifier, which all its versions share."),
    "net": Key("decomposition", "The root net in YAWL, if not named like the model."),
    "types": Key("types", "Records, choices and other types, by name."),
    "xsd": Key("text", "Further types, as XSD definitions with the prefix xs."),
    **_NET,
    "subnets": Key("subnets", "Nets that tasks can call, by name."),
    **_plain(attributes.OF_MODELS),
}
