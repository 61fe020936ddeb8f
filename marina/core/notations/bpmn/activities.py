"""Decides who does each task, and reads the data that the file declares for it."""

from marina.core.documents import Element, local_name
from marina.core.model import Resourcing
from marina.core.notations.bpmn import camunda
from marina.core.notations.bpmn.context import Translation
from marina.core.notations.bpmn.document import BPMN, child, is_true, name_of, text_of
from marina.core.notations.bpmn.graph import Field, Kind, Node, nodes_of, xml_name
from marina.core.notations.bpmn.processes import ACTIVITIES, SUBPROCESSES

_FOR_MACHINES = ("serviceTask", "businessRuleTask", "sendTask")
_DATA_TYPES = {
    "string": "string",
    "bool": "boolean",
    "boolean": "boolean",
    "int": "long",
    "integer": "long",
    "long": "long",
    "decimal": "decimal",
    "double": "decimal",
    "float": "decimal",
    "number": "decimal",
    "date": "date",
    "datetime": "dateTime",
}


def read_activities(translation: Translation) -> None:
    nodes = list(nodes_of(translation.top))
    for node in nodes:  # forms first: they declare the types that expressions must fit
        if node.tag == "startEvent" and node.scope is translation.top:
            _read_start_form(translation, node)
        elif node.tag in ACTIVITIES and node.body is None:
            _choose_performer(translation, node)
            _read_data_objects(translation, node)
            if node.kind is Kind.PERSON:
                camunda.read_form(translation, node)
    for node in nodes:
        camunda.note_what_is_not_run(translation, node)
        if node.tag in ACTIVITIES:
            _refuse_the_untranslatable(translation, node)
        if node.kind is Kind.PERSON:
            _read_owners(translation, node)
            camunda.read_assignment(translation, node)
            camunda.read_due_date(translation, node)


def _read_start_form(translation: Translation, start: Node) -> None:
    camunda.read_form(translation, start)
    for name in start.shows:
        translation.variables[name].at_launch = True
    translation.launch_form |= start.fields
    start.fields, start.shows = {}, []


def _choose_performer(translation: Translation, node: Node) -> None:
    note = translation.report.note
    node.kind = Kind.PERSON
    if node.tag == "scriptTask" or camunda.is_implemented(node):
        give_to_worker(translation, node)
    elif node.tag in _FOR_MACHINES:
        if not node.scope.executable:
            note(node, "names no implementation, so a person does it")
        elif node.tag == "sendTask" and translation.sends(node) and not node.boundaries:
            node.kind = Kind.EMPTY  # sending its message is all that it does
        else:
            give_to_worker(translation, node)
    elif node.tag in SUBPROCESSES:
        note(node, "has no content in this file, so a person does it as one task")
    elif node.tag == "callActivity":
        note(node, "calls no process that is in this file, so a person does it as one task")


def give_to_worker(translation: Translation, node: Node) -> None:
    node.kind, topic = Kind.WORKER, camunda.topic_of(node)
    if topic:
        node.attributes["topic"] = topic
    script = "has a script, which is not run. It " if node.tag == "scriptTask" else ""
    translation.report.note(node, f'{script}goes to a worker that asks for "{topic or node.id}"')


def _refuse_the_untranslatable(translation: Translation, node: Node) -> None:
    assert node.element is not None
    fault = translation.report.fault
    if is_true(node.element, "isForCompensation"):
        fault(node, "is for compensation, which cannot be run. Draw the undoing as ordinary tasks")
    if node.tag == "adHocSubProcess" and node.body:
        if text_of(child(node.element, "completionCondition")):
            fault(node, "has a completion condition. Use a subprocess with an inclusive gateway")
        else:
            translation.report.note(node, "has each of its activities done once, in any order")
    for name in ("startQuantity", "completionQuantity"):
        if node.element.get(name, "1").strip() not in ("", "0", "1"):
            translation.report.note(node, f"has a {name} other than 1, which is taken as 1")


def _read_owners(translation: Translation, node: Node) -> None:
    """A lane says more than a performer, as most tools fill that from the lane."""
    assert node.element is not None
    references = node.element.iterfind(f"{BPMN}*/{BPMN}resourceRef")
    names = (name_of(translation.document.find(text_of(one))) for one in references)
    if (roles := tuple(dict.fromkeys(filter(None, names)))) and not node.in_lane:
        node.resourcing = Resourcing(system_offers=True, roles=roles)


def _read_data_objects(translation: Translation, node: Node) -> None:
    """Only a data object of a simple type is a variable. Others are mere illustration."""
    assert node.element is not None
    for association in node.element.iterchildren(BPMN + "dataOutputAssociation"):
        found = translation.document.find(text_of(child(association, "targetRef")))
        if found is not None and local_name(found) == "dataObjectReference":
            found = translation.document.find(found.get("dataObjectRef"))
        if found is not None and name_of(found) and (type := _type_of(translation, found)):
            name = xml_name(name_of(found).replace(".", "_"))
            translation.variables.declare((name,), type)
            node.fields[name] = Field(required=type == "boolean")
            node.shows.append(name)


def _type_of(translation: Translation, data: Element) -> str:
    item = translation.document.find(data.get("itemSubjectRef"))
    if item is None or is_true(data, "isCollection") or is_true(item, "isCollection"):
        return ""
    name = item.get("structureRef", "").rpartition(":")[2].rpartition(".")[2]
    return _DATA_TYPES.get(name.lower()) or _DATA_TYPES.get(name.lower().removeprefix("t"), "")
