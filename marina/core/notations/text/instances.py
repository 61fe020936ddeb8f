"""Reads `for_each`, `collect` and `instances`, which make a multiple-instance task."""

from marina.core.limits import INSTANCES_PER_TASK
from marina.core.model import Instances, Query
from marina.core.notations.text import keys, queries
from marina.core.notations.text.nodes import Node, quoted
from marina.core.notations.text.operands import Operand, inside
from marina.core.notations.text.parameters import Parameters
from marina.core.notations.text.variables import typed, variable_named

BOUNDS = {"minimum": "1", "maximum": str(INSTANCES_PER_TASK), "threshold": str(INSTANCES_PER_TASK)}


def splitting(listed: Operand, parameter: str) -> tuple[str, str]:
    """The query for the list, and the one that gives an element for each of its entries."""
    entries = listed.entries
    assert entries.shape
    source, _, entry = entries.query.rpartition("/")
    entry = entry if listed.repeats else "*"
    each = f"<{parameter}>{{$e/{inside(entries.shape)}}}</{parameter}>"
    return source, f"for $e in /{source.rpartition('/')[2]}/{entry} return {each}"


def read_instances(fields: dict[str, Node], reads: dict[str, Node], data: Parameters) -> Instances:
    """Takes the instance's own parameter out of `reads`."""
    node = fields["for_each"]
    given = (
        fields["instances"].fields(keys.INSTANCES, '"instances"') if "instances" in fields else {}
    )
    parameter, _, listed = (part.strip() for part in node.filled().partition(" in "))
    base = None
    if listed:
        found = data.before.path(listed, node)
        entries = found.entries
        if not entries.repeats:
            node.fail(f'{quoted(listed)} is not a list. Give it a type such as "list of text".')
        source, splitter = splitting(found, node.checked_name(parameter))
        base = typed(parameter, entries.type) if entries.type else None
    elif "source" in given and "splitter" in given:
        source = splitter = ""
    else:
        node.expected('like "line in lines"')
    if listed or parameter in reads:
        declared = reads.pop(parameter, None) or Node("", node.line, parameter)
        data.declare_input(declared, data.fields_of(declared), base)
    minimum, maximum, threshold = (
        queries.number(given[key], data.before) if key in given else Query(default, node.line)
        for key, default in BOUNDS.items()
    )
    return Instances(
        minimum=minimum,
        maximum=maximum,
        threshold=threshold,
        dynamic="dynamic" in given and given["dynamic"].flag(),
        source=_query(given.get("source"), source, node),
        splitter=_query(given.get("splitter"), splitter, node),
        parameter=parameter,
    )


def read_collection(fields: dict[str, Node], instances: Instances, data: Parameters) -> None:
    node = fields["collect"]
    given = fields["instances"].mapping() if "instances" in fields else {}
    result, _, name = (part.strip() for part in f" {node.filled()}".rpartition(" into "))
    instances.result_variable = variable_named(name, node, data.net).name
    output = joiner = ""
    if result:
        entries = data.before.path(name, node).entries
        if not entries.repeats:
            node.fail(f'{quoted(name)} is not a list. Give it a type such as "list of text".')
        entry = entries.query.rpartition("/")[2]
        data.name_output(node, result, entries.type)
        output = queries.mapping(entry, "from", node.holding(result), data.after)[0].text
        joiner = queries.element(name, f"/{data.called.id}/{entry}", 0).text
    elif "output" not in given or "joiner" not in given:
        node.expected('like "review into reviews"')
    instances.output = _query(given.get("output"), output, node)
    instances.joiner = _query(given.get("joiner"), joiner, node)


def _query(given: Node | None, otherwise: str, node: Node) -> Query:
    return Query(given.filled(), given.line) if given else Query(otherwise, node.line)
