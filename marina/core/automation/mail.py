"""The settings of the Mail and Letter codelets, and the mistakes that an upload finds in them."""

from collections.abc import Iterator, Mapping

from marina.core.automation.codelets import LETTER, MAIL
from marina.core.datatypes import shape_of
from marina.core.datatypes.shapes import Complex, Shape, is_document
from marina.core.model import Decomposition, Gateway, Specification, Variable
from marina.core.refusals import Refusal
from marina.core.templates import path_exists, paths_in

# The settings that are templates. The first ones cannot be left out.
TEMPLATES = {MAIL: ("to", "subject", "text", "replyTo"), LETTER: ("template", "fileName")}
_NEEDED = {MAIL: 3, LETTER: 1}
PUBLIC_STATUS, PUBLIC_OUTCOME = "publicStatus", "publicOutcome"


def attached_names(gateway: Gateway) -> list[str]:
    """The inputs whose files a mail takes along."""
    return [
        name for part in gateway.attributes.get("attach", "").split(",") if (name := part.strip())
    ]


def names_read(gateway: Gateway) -> list[str]:
    """The inputs that a task's templates and attachments need."""
    templates = (gateway.attributes.get(setting, "") for setting in TEMPLATES[gateway.codelet])
    names = [path.partition(".")[0] for template in templates for path in paths_in(template)]
    return list(dict.fromkeys(names + attached_names(gateway)))


def letter_outputs(spec: Specification, gateway: Gateway) -> list[str]:
    return [name for name, one in gateway.outputs.items() if is_document(shape_of(spec, one))]


def template_faults(spec: Specification) -> Iterator[tuple[Decomposition, str]]:
    owners: list[Decomposition] = [*spec.nets.values(), *spec.gateways.values()]
    for owner in owners:
        for setting in (PUBLIC_STATUS, PUBLIC_OUTCOME):
            template = owner.attributes.get(setting, "")
            yield from ((owner, one) for one in _faults(spec, template, spec.root.variables))
        if isinstance(owner, Gateway) and owner.codelet in TEMPLATES:
            yield from ((owner, one) for one in _codelet_faults(spec, owner))


def _codelet_faults(spec: Specification, gateway: Gateway) -> Iterator[str]:
    for position, setting in enumerate(TEMPLATES[gateway.codelet]):
        template = gateway.attributes.get(setting, "")
        yield from _faults(spec, template, gateway.inputs)
        if position < _NEEDED[gateway.codelet] and not (template or setting in gateway.inputs):
            yield f'It needs the setting "{setting}".'
    for name in attached_names(gateway):
        if name not in gateway.inputs or not _holds_files(shape_of(spec, gateway.inputs[name])):
            yield f'It attaches "{name}", which is not an input with a file or a list of files.'
    if gateway.codelet == LETTER and len(letter_outputs(spec, gateway)) != 1:
        yield "It must write exactly one file, which gets the letter."


def _faults(spec: Specification, template: str, variables: Mapping[str, Variable]) -> Iterator[str]:
    try:
        paths = dict.fromkeys(paths_in(template))
    except Refusal as refusal:
        yield refusal.message
        return
    for path in paths:
        if not path_exists(spec, variables, path.split(".")):
            yield f"Its template names {{{path}}}, but there is no such variable or field."


def _holds_files(shape: Shape) -> bool:
    members = list(shape.members.values()) if isinstance(shape, Complex) else []
    return is_document(shape) or (
        bool(members) and all(is_document(m.child.shape) for m in members)
    )
