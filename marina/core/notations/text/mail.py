"""Gives a mail or a letter the variables that its templates name, without a `reads` for them."""

from marina.core.automation.mail import TEMPLATES, names_read
from marina.core.model import Gateway
from marina.core.notations.text.attributes import OF_TASKS, read_attributes
from marina.core.notations.text.nodes import Node
from marina.core.refusals import Refusal


def implied_reads(gateway: Gateway, fields: dict[str, Node], line: int) -> dict[str, Node]:
    if gateway.codelet not in TEMPLATES:
        return {}
    attributes = gateway.attributes | read_attributes(fields, OF_TASKS)
    try:
        names = names_read(Gateway(id=gateway.id, codelet=gateway.codelet, attributes=attributes))
    except Refusal as refusal:
        Node("", line).fail(refusal.message)
    return {name: Node("", line, name) for name in names}
