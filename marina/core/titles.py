"""What a work item is about, in one line for a worklist.

The attribute `itemTitle` of a task's decomposition, or else of the root net, is text with
placeholders such as `{applicant.name}`. Without one, the title is the first values that the item's
form shows, so it tells nothing that its page would not.
"""

import re
from collections.abc import Iterator
from itertools import islice

from marina.core.datatypes import shape_of
from marina.core.datatypes.shapes import Complex, Shape, Simple, is_document
from marina.core.documents import Element, local_name, parse
from marina.core.model import Decomposition, Specification, Task, Values, Variable
from marina.core.templates import BRACES, elements_at, path_exists

ATTRIBUTE = "itemTitle"
_LENGTH = 120
_VALUES = 3
_VALUE_LENGTH = 50


def title_of_item(spec: Specification, task: Task, inputs: Values, variables: Values) -> str:
    """Makes the title from the inputs of the item and the variables of its nets."""
    gateway = spec.gateways[task.decomposition]
    if template := gateway.attributes.get(ATTRIBUTE):
        return _filled(template, variables | inputs)
    instance = task.instances.parameter if task.instances else ""
    own = _summary(spec, gateway, {instance: inputs.get(instance, "")})
    if template := spec.root.attributes.get(ATTRIBUTE):
        rest = [_filled(template, inputs | variables)]
    else:
        rest = _summary(spec, gateway, {**inputs, instance: ""})[: max(1, _VALUES - len(own))]
    return _shortened(" · ".join(filter(None, [*own, *rest])), _LENGTH)


def paths_in_title(spec: Specification, task: Task) -> list[str]:
    """Lists the values that the model puts in the titles of a task, as `applicant/name`."""
    own = spec.gateways[task.decomposition].attributes.get(ATTRIBUTE)
    template = own or spec.root.attributes.get(ATTRIBUTE, "")
    return ["/".join(_path(one[1])) for one in BRACES.finditer(template) if one[1] is not None]


def _filled(template: str, values: Values) -> str:
    def replacement(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0][0]
        elements = elements_at(values, _path(found[1]))
        return ", ".join(" ".join(one.itertext()) for one in elements[:_VALUES])

    return _shortened(BRACES.sub(replacement, template), _LENGTH)


def _path(placeholder: str) -> list[str]:
    return re.split("[./]", placeholder.strip())


def _summary(spec: Specification, gateway: Decomposition, values: Values) -> list[str]:
    """The first few values that the form shows. Words say more than numbers, so they come first."""
    found = (
        text
        for name, variable in gateway.inputs.items()
        if values.get(name) and not _may_be_hidden(variable)
        for text in islice(_texts(shape_of(spec, variable), parse(values[name])), 2)
    )
    texts = sorted(islice(found, 4 * _VALUES), key=lambda text: not any(map(str.isalpha, text)))
    return list(dict.fromkeys(texts))[:_VALUES]


def _may_be_hidden(variable: Variable) -> bool:
    flags = (variable.attributes.get(name, "").lower() for name in ("hide", "blackout"))
    return "true" in flags or bool(variable.attributes.get("hideIf"))


def _texts(shape: Shape | None, element: Element) -> Iterator[str]:
    """The values within an element, less those that say nothing without their label."""
    if isinstance(shape, Simple) and shape.kind == "boolean":
        return
    if is_document(shape):
        return
    if text := _shortened(element.text or "", _VALUE_LENGTH):
        yield text
    members = shape.members if isinstance(shape, Complex) else {}
    for part in element:
        member = members.get(local_name(part))
        yield from _texts(member.child.shape if member else None, part)


def _shortened(text: str, length: int) -> str:
    text = " ".join(text.split(maxsplit=length)[:length])
    return text if len(text) <= length else f"{text[: length - 1].rstrip()}…"


def title_faults(spec: Specification) -> Iterator[tuple[str, int, str]]:
    """Finds the placeholders that name nothing. Gives the id, the line and a message for each."""
    scopes: list[tuple[Decomposition, dict[str, Variable]]] = [(spec.root, spec.root.variables)]
    for net in spec.nets.values():
        for task in net.tasks.values():
            if gateway := spec.gateways.get(task.decomposition):
                scopes.append((gateway, spec.root.variables | net.variables | gateway.inputs))
    for owner, variables in scopes:
        for placeholder in BRACES.finditer(owner.attributes.get(ATTRIBUTE, "")):
            if placeholder[1] is not None and not path_exists(
                spec, variables, _path(placeholder[1])
            ):
                message = (
                    f'The item title of "{owner.id}" has {placeholder[0]}, which is no variable'
                    " and no field of one."
                )
                yield owner.id, owner.line, message
