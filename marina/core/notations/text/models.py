"""Reads a file of text into draft specifications, for `yawl_writer.check_draft`."""

import re

from marina.core.limits import TEXT_MAPPINGS
from marina.core.model import Net, Specification
from marina.core.notations.text import keys
from marina.core.notations.text.attributes import OF_MODELS, id_of, read_attributes
from marina.core.notations.text.configuration import read_configuration
from marina.core.notations.text.flows import Wiring, is_condition
from marina.core.notations.text.nodes import Node, collecting, quoted
from marina.core.notations.text.operands import Scope
from marina.core.notations.text.parsing import parse_yaml
from marina.core.notations.text.people import read_people
from marina.core.notations.text.tasks import TaskReader, read_naming, set_attributes
from marina.core.notations.text.types import Types
from marina.core.notations.text.variables import NetVariables, read_log, variable_named
from marina.core.reader.findings import Findings
from marina.core.reader.grammar import XML_NAME
from marina.core.refusals import Cause, Refusal

Fields = dict[str, Node]

_VERSION = re.compile(r"[0-9]{1,9}(?:\.[0-9]{1,9})?")


def read_drafts(text: str) -> list[Specification]:
    """One for each YAML document. Raises Refusal, with the line of each fault."""
    findings = Findings()
    drafts = []
    with collecting(findings):
        documents = parse_yaml(text) or [Node("", 1)]
        drafts = [_read_model(document, findings) for document in documents]
    findings.refuse_if_faulty()
    return drafts


def task_lines(text: str) -> dict[tuple[str, str, str], tuple[int, int]]:
    """The first and last line of each task of a valid file, by model, net and task id."""
    return {
        (document.mapping()["model"].filled(), net.id, id_of(name)): (node.line, node.last_line)
        for document in parse_yaml(text)
        for net, fields in _nets(document.mapping())
        for name, node in fields["tasks"].mapping().items()
        if not is_condition(node)
    }


def usual_root_id(uri: str) -> str:
    name = re.sub(r"[^\w.-]+", "_", uri[:1].upper() + uri[1:])
    return name if XML_NAME.fullmatch(name) else "Net"


def _text(fields: Fields, key: str) -> str:
    return fields[key].text() if key in fields else ""


def _read_model(document: Node, findings: Findings) -> Specification:
    if not isinstance(document.value, dict):
        document.fail(
            'This is no model. As text, a model has "model: NAME" and "tasks:".'
            " YAWL and BPMN files are XML."
        )
    fields = document.fields(keys.MODEL, "a model")
    for key, example in (("model", "model: permit"), ("tasks", "tasks:")):
        if key not in fields:
            document.fail(f'A model needs a line such as "{example}". Add it.')
    version = fields.get("version") or Node("1.0", document.line)
    if not _VERSION.fullmatch(version.text()):
        version.expected("two whole numbers, such as 1.0 or 2.13")
    nets = _nets(fields)
    title, description = _text(fields, "title"), _text(fields, "description")
    spec = Specification(
        uri=fields["model"].filled(),
        version=version.text(),
        identifier=fields["identifier"].name() if "identifier" in fields else "",
        name=title,
        title=title,
        documentation=description,
        description=description,
        authors=tuple(one.text() for one in fields["authors"].each())
        if "authors" in fields
        else (),
        schema_line=(fields.get("types") or document).line,
        root=nets[0][0],
        nets={net.id: net for net, _ in nets},
        gateways={},
    )
    types = _read_data(spec, fields, nets, findings)
    _read_tasks(spec, nets, types, findings)
    return spec


def _nets(fields: Fields) -> list[tuple[Net, Fields]]:
    def empty(name: str, line: int) -> Net:
        return Net(id=name, line=line, start="", end="", tasks={}, conditions={})

    root = empty(usual_root_id(fields["model"].filled()), fields["model"].line)
    read_naming(fields.get("net"), root)
    nets = {root.id: (root, fields)}
    for name, node in fields["subnets"].mapping().items() if "subnets" in fields else ():
        net = empty(node.checked_name(id_of(name)), node.line)
        own = node.fields(keys.SUBNET, "a subnet")
        if net.id in nets:
            node.fail(f"Another net, or the model itself, is named {quoted(net.id)}. Rename one.")
        if "tasks" not in own:
            node.fail(f'The subnet {quoted(name)} needs "tasks".')
        net.name, net.documentation = _text(own, "name"), _text(own, "description")
        nets[net.id] = net, own
    return list(nets.values())


def _read_data(
    spec: Specification, fields: Fields, nets: list[tuple[Net, Fields]], findings: Findings
) -> Types:
    named = fields["types"].mapping() if "types" in fields else {}
    types = Types(named, fields.get("xsd"))
    for name, node in named.items():
        with collecting(findings):
            types.define(name, node)
    declared = [NetVariables(own, types, findings) for _, own in nets]
    findings.refuse_if_faulty()
    spec.schema = types.close()
    for variables, (net, _) in zip(declared, nets, strict=True):
        variables.fill(net, findings)
    return types


def _read_tasks(
    spec: Specification, nets: list[tuple[Net, Fields]], types: Types, findings: Findings
) -> None:
    wirings = [Wiring(net, own, findings) for net, own in nets]
    task_ids = dict.fromkeys(name for net, _ in nets for name in net.tasks)
    reader, mappings = TaskReader(spec, types), 0
    for wiring, (net, own) in zip(wirings, nets, strict=True):
        with collecting(findings):
            set_attributes(net, read_attributes(own, OF_MODELS), net.line)
            _check_references(own, net, wiring)
            read_log(own, net)
        for task in net.tasks.values():
            fields = wiring.fields[task.id]
            with collecting(findings):
                reader.read(task, net, fields)
                task.resourcing = read_people(fields, net, task_ids)
                _check_references(fields, net, wiring)
            mappings += len(task.input_mappings) + len(task.output_mappings)
            if mappings > TEXT_MAPPINGS:
                message = f"The tasks read and write more than {TEXT_MAPPINGS:,} values in all."
                raise Refusal(Cause.LIMIT, message)
        _connect(net, wiring, types, findings)


def _check_references(fields: Fields, net: Net, wiring: Wiring) -> None:
    """A subnet's `error_variable` is a variable of whichever net calls it."""
    for key in ("error_variable", "error_message_variable"):
        if (node := fields.get(key)) and "tasks" not in fields:
            variable_named(node.filled(), node, net)
    if (node := fields.get("due")) and node.filled().startswith("$"):
        variable_named(node.filled()[1:], node, net)
    if node := fields.get("on_overdue"):
        wiring.element(node)


def _connect(net: Net, wiring: Wiring, types: Types, findings: Findings) -> None:
    timed = {name: None for name, own in wiring.fields.items() if "timer" in own or "wait" in own}
    wiring.connect(
        Scope(net.id, lambda name, node: variable_named(name, node, net), types.shape, timed)
    )
    for name, fields in wiring.fields.items():
        if "configurable" in fields or "default_configuration" in fields:
            task = net.tasks[name]
            with collecting(findings):
                task.configuration, task.default_configuration = (
                    read_configuration(fields.get(key), task, wiring.before[name], wiring.element)
                    for key in ("configurable", "default_configuration")
                )
