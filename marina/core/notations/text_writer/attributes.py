"""Writes extended attributes under their plain keys, and the others under `with`."""

from contextlib import suppress

from marina.core.notations.text.attributes import WORKDAYS, Attribute, attribute_values
from marina.core.notations.text.durations import in_words
from marina.core.notations.text.nodes import Node, TextError
from marina.core.notations.text_writer.emitting import Fields, filled


def write_attributes(attributes: dict[str, str], plain: dict[str, Attribute]) -> Fields:
    rest, fields = dict(attributes), {}
    for key, attribute in plain.items():
        if not (said := rest.get(attribute.name)):
            continue
        if attribute.kind in ("duration", "deadline"):
            said = in_words(said, attribute.kind == "deadline" and rest.get(WORKDAYS) == "true")
        with suppress(TextError):
            meant = attribute_values(attribute, Node(said, 0))
            if meant.items() <= rest.items():
                fields[key] = said
                rest = {name: value for name, value in rest.items() if name not in meant}
    return fields | filled(with_=rest)
