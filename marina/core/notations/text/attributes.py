"""The extended attributes that have a plain key. Any other goes under `with`."""

from typing import Literal, NamedTuple

from marina.core.notations.text.durations import duration_in, moment_in
from marina.core.notations.text.nodes import Node, quoted


class Attribute(NamedTuple):
    name: str
    kind: Literal["text", "flag", "count", "names", "task", "duration", "seconds", "deadline"]
    help: str


OF_VARIABLES = {
    "label": Attribute("label", "text", "What a form calls it."),
    "hint": Attribute("tooltip", "text", "Advice that a form shows with it."),
    "multiline": Attribute("textarea", "flag", "A form gives it a box of several lines."),
    "hidden": Attribute("hide", "flag", "A form does not show it."),
    "read_only": Attribute("readOnly", "flag", "A form shows it, but does not ask for it."),
    "optional": Attribute("optional", "flag", "It may be left out."),
}
OF_WORK = {
    "due": Attribute("due", "deadline", "When it is overdue: a duration, a date or a $variable."),
    "remind": Attribute("remind", "duration", "How long before it is due a reminder is raised."),
    "repeat": Attribute("dueRepeat", "duration", "How often the overdue actions are repeated."),
    "repeat_times": Attribute("dueTimes", "count", "How often they are done at most, in all."),
    "escalate_to": Attribute("escalateTo", "text", "The role that is offered overdue work too."),
    "on_overdue": Attribute("onOverdue", "task", "The task that starts beside overdue work."),
    "catches": Attribute("catches", "names", 'The business errors that it handles, or "*".'),
    "error_variable": Attribute("errorVariable", "text", "Gets the name of a caught error."),
    "error_message_variable": Attribute("errorMessageVariable", "text", "Gets its message."),
    "public_status": Attribute("publicStatus", "text", "What a receipt shows meanwhile."),
}
_ITEM_TITLE = Attribute("itemTitle", "text", "What a worklist says it is about: {applicant.name}.")
OF_TASKS = OF_WORK | {
    "item_title": _ITEM_TITLE,
    "retries": Attribute("retries", "count", "Further attempts of a codelet that fails."),
    "timeout": Attribute("timeout", "seconds", "How long one attempt of a codelet may take."),
    "keep": Attribute("keep", "seconds", "How long a message is kept if nobody waits for it."),
    "broadcast": Attribute("broadcast", "flag", "The message goes to all who wait for it."),
    "any_case": Attribute("anyCase", "flag", "A later case may take it, although its key is used."),
    "subject": Attribute("subject", "text", "The subject of a mail. {variables} are filled in."),
    "text": Attribute("text", "text", "The text of a mail. {variables} are filled in."),
    "reply_to": Attribute("replyTo", "text", "The address that answers to a mail go to."),
    "attach": Attribute("attach", "names", "The variables whose files a mail takes along."),
    "file_name": Attribute("fileName", "text", "The name of a letter's file."),
}
OF_MODELS = OF_WORK | {
    "item_title": _ITEM_TITLE,
    "start_message": Attribute("startMessage", "text", "A message of this name launches a case."),
    "unique_reference": Attribute("uniqueReference", "flag", "No two open cases share one."),
    "suspension_stops_clock": Attribute(
        "suspensionStopsClock", "flag", "Deadlines move by the time that a case is suspended."
    ),
    "public_outcome": Attribute("publicOutcome", "text", "What a receipt shows at the end."),
    "keep_days": Attribute("keepDays", "count", "Days after its end at which a case is erased."),
}
WORKDAYS = "dueWorkdays"
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}


def id_of(name: str) -> str:
    """A task's id is its name, with underscores for the spaces."""
    return "_".join(name.split())


def read_attributes(fields: dict[str, Node], plain: dict[str, Attribute]) -> dict[str, str]:
    found: dict[str, str] = {}
    for key, node in fields.items():
        if key in plain:
            found |= attribute_values(plain[key], node)
    for name, node in fields["with"].mapping().items() if "with" in fields else ():
        if node.checked_name(name) in found or name == "xmlns":
            node.fail(f"The attribute {quoted(name)} is already set. Remove it here.")
        found[name] = node.text()
    return found


def attribute_values(attribute: Attribute, node: Node) -> dict[str, str]:
    match attribute.kind:
        case "text":
            value = node.text()
        case "flag":
            value = "true" if node.flag() else "false"
        case "count":
            value = str(node.whole_number())
        case "names":
            value = ",".join(entry.filled() for entry in node.each())
        case "task":
            value = id_of(node.filled())
        case "seconds":
            value = _seconds(node)
        case "duration":
            value, working = duration_in(node.filled()) or ("", False)
            if working or not value:
                node.expected('a duration such as "2 days", without "working"')
        case "deadline":
            value, working = duration_in(node.filled()) or (_date_or_variable(node), False)
            if working:
                return {attribute.name: value, WORKDAYS: "true"}
    return {attribute.name: value}


def _date_or_variable(node: Node) -> str:
    if not node.filled().startswith("$"):
        moment_in(node)
    return node.filled()


def _seconds(node: Node) -> str:
    count, _, unit = node.filled().partition(" ")
    factor = _SECONDS.get(unit.removesuffix("s") or "second")
    if factor is None or not count.isdecimal():
        node.expected('a time such as "30 seconds" or "5 minutes"')
    return str(node.holding(count).whole_number() * factor)
