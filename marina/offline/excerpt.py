"""Cuts a partition out of its YAWL file, as the root net of a file of its own."""

from lxml import etree

from marina.analysis.configuring.rewriting import remove
from marina.analysis.partitions import Partition
from marina.analysis.partitions.requirements import nets_below
from marina.core.automation.errors import ERROR_VARIABLES
from marina.core.automation.mail import PUBLIC_OUTCOME, PUBLIC_STATUS
from marina.core.documents import Element, parse, serialize
from marina.core.limits import SPECIFICATION_BYTES
from marina.core.model import Net, Specification, Task
from marina.core.reader.elements import YAWL, attribute, children, required, text
from marina.core.retention import KEEP_DAYS

# Only the server acts on these. They may name variables that an excerpt lacks, or be valid only
# outside the root net.
_SERVER_ATTRIBUTES = ("due", KEEP_DAYS, PUBLIC_STATUS, PUBLIC_OUTCOME, *ERROR_VARIABLES)


def tasks_within(spec: Specification, partition: Partition) -> list[Task]:
    """The partition's tasks, and those of the subnets below them."""
    own = [spec.task(partition.net, name) for name in partition.tasks]
    subnets = dict.fromkeys(net for task in own for net in nets_below(spec, task))
    return own + [task for net in subnets for task in net.tasks.values()]


def conditions_within(net: Net, partition: Partition) -> set[str]:
    touched = {name for task in partition.tasks for name in net.tasks[task].inputs}
    return touched - {partition.before}


def excerpt(document: str, spec: Specification, partition: Partition) -> str:
    root = parse(document, SPECIFICATION_BYTES)
    [kept] = (one for one in children(root, "specification") if attribute(one, "uri") == spec.uri)
    remove(element for element in root if element is not kept)
    called = {task.decomposition for task in tasks_within(spec, partition)}
    written = {attribute(one, "id"): one for one in children(kept, "decomposition")}
    net = written.pop(partition.net)
    required(kept, "decomposition").addprevious(place := etree.Element("place"))
    kept.replace(place, net)
    net.set("isRootNet", "true")
    remove(element for name, element in written.items() if name not in called)
    remove(kept.iter(YAWL + "resourcing", YAWL + "configuration", YAWL + "defaultConfiguration"))
    for decomposition in children(kept, "decomposition"):
        for name in _SERVER_ATTRIBUTES:
            decomposition.attrib.pop(name, "")
    needed = {*partition.reads, *partition.writes}
    for kind in ("inputParam", "outputParam", "localVariable"):
        remove(variable for variable in children(net, kind) if _name_of(variable) not in needed)
    _rewire(required(net, "processControlElements"), spec.nets[partition.net], partition)
    return serialize(root)


def _name_of(variable: Element) -> str:
    return text(variable, "name") or text(variable, "element")


def _rewire(elements: Element, net: Net, partition: Partition) -> None:
    """Connects the partition's entry and exit to the net's input and output conditions."""
    inside = {*partition.tasks, *conditions_within(net, partition)}
    remove(one for one in elements if attribute(one, "id") not in {*inside, net.start, net.end})
    for target in elements.iter(YAWL + "nextElementRef"):
        if attribute(target, "id") not in inside:
            target.set("id", net.end)
    first, *others = children(required(elements, "inputCondition"), "flowsInto")
    remove(others)
    required(first, "nextElementRef").set("id", partition.entry)
    for task in children(elements, "task"):
        remove(one for one in children(task, "removesTokens") if attribute(one, "id") not in inside)
        remove(
            flow
            for flow in children(task, "removesTokensFromFlow")
            if not all(attribute(end, "id") in inside for end in flow)
        )
