"""Says what is wrong with a value in words for the person who typed it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from marina.core.datatypes.builtin import INTEGER_RANGES, SIMPLE_TYPES
from marina.core.datatypes.shapes import Complex, Shape, Simple
from marina.core.refusals import Cause, Fault, Refusal

MOST_FAULTS = 50
_FACETS = {
    "minInclusive": "be at least {}",
    "maxInclusive": "be at most {}",
    "minExclusive": "be more than {}",
    "maxExclusive": "be less than {}",
    "length": "have a length of exactly {}",
    "minLength": "have a length of at least {}",
    "maxLength": "have a length of at most {}",
    "totalDigits": "have at most {} digits",
    "fractionDigits": "have at most {} digits after the point",
}


class Violation(NamedTuple):
    """One complaint of the validator."""

    steps: list[str]  # from the variable down, such as ["line[2]", "price"]
    attribute: str
    value: str
    report: str


def refuse(faults: list[Fault]) -> Refusal:
    shown = " ".join(fault.message for fault in faults[:3])
    more = f" {len(faults) - 3} more values are wrong." if len(faults) > 3 else ""
    return Refusal(Cause.INVALID, shown + more, tuple(faults[:MOST_FAULTS]))


def fault_at(field: str, complaint: str) -> Fault:
    return Fault(f"<{field}> {complaint}.", field)


def shown(value: str) -> str:
    return f'"{value[:60]}{"..." if len(value) > 60 else ""}"' if value else "empty"


def wanted(shape: Simple) -> str:
    if shape.enumeration:
        values = ", ".join(f'"{value}"' for value in shape.enumeration[:12])
        return f"one of {values}{', ...' if len(shape.enumeration) > 12 else ''}"
    if shape.item:
        return f"a list in which each is {wanted(shape.item)}"
    if shape.members:
        plain = [member for member in shape.members[:4] if not member.members]
        return " or ".join(dict.fromkeys(map(wanted, plain))) or "a value of its type"
    return SIMPLE_TYPES[shape.base][0]


def explain(name: str, shape: Shape, violations: list[Violation]) -> Refusal:
    faults: dict[str, Fault] = {}
    for violation in violations:
        fault = _fault(name, shape, violation)
        faults.setdefault(fault.field, fault)
    return refuse(list(faults.values()))


def _shape_at(shape: Shape | None, steps: list[str]) -> Shape | None:
    for step in steps:
        member = shape.members.get(step.partition("[")[0]) if isinstance(shape, Complex) else None
        shape = member.child.shape if member else None
    return shape


def _numbered(top: Shape, steps: list[str]) -> Iterator[str]:
    """Adds `[1]` to each step of a path that names the only entry of a list.

    The validator numbers an entry of a list only where there are several.
    """
    for depth, step in enumerate(steps):
        parent = _shape_at(top, steps[:depth])
        member = parent.members.get(step) if isinstance(parent, Complex) else None
        yield f"{step}[1]" if member and member.repeats else step


def _fault(name: str, top: Shape, violation: Violation) -> Fault:
    steps, attribute, _, report = violation
    field = "/".join([name, *_numbered(top, steps)])
    shape = _shape_at(top, steps)
    if report.startswith("This element is not expected"):
        return _unexpected(field, _shape_at(top, steps[:-1]), report)
    if report.startswith("Missing child"):
        return _missing(field, shape, _expected(report))
    if absent := re.match("The attribute '(.*)' is required", report):
        return fault_at(f"{field}/@{absent[1]}", "is missing")
    if attribute:
        field += f"/@{attribute}"
        declared = shape.attributes.get(attribute) if isinstance(shape, Complex) else None
        if not declared:
            return fault_at(field, "does not belong here")
        shape = declared.shape
    return fault_at(
        field, _describe_violation(shape.text if isinstance(shape, Complex) else shape, violation)
    )


def _describe_violation(shape: Simple | None, violation: Violation) -> str:
    value, report = violation.value, violation.report
    if report.startswith("Character content"):
        return "must hold its parts as elements, but holds text"
    if report.startswith("Element content is not allowed"):
        return f"must be {wanted(shape) if shape else 'empty'}, but holds elements"
    facet = re.match(r"\[facet '(\w+)'\]", report)
    if shape and facet and facet[1] in _FACETS and facet[1] in shape.facets:
        return f"must {_FACETS[facet[1]].format(shape.facets[facet[1]])}, but is {shown(value)}"
    if shape and facet and facet[1] == "pattern" and shape.patterns:
        return f"must match the pattern {' and '.join(shape.patterns)}, but is {shown(value)}"
    if shape and (facet or "is not a valid value" in report):
        return f"must be {wanted(shape)}{_range_missed(shape, value)}, but is {shown(value)}"
    return f"is not valid: {report[:1].lower()}{report[1:200].rstrip('.')}"


def _range_missed(shape: Simple, value: str) -> str:
    least, most = INTEGER_RANGES.get(shape.base, (None, None))
    if shape.enumeration or not re.fullmatch(r"[+-]?[0-9]+", value.strip()):
        return ""
    if least is not None and most is not None:
        return f" from {least} to {most}"
    return (
        f" of at least {least}" if least is not None else "" if most is None else f" up to {most}"
    )


def _expected(report: str) -> list[str]:
    listed = re.search(r"Expected is (?:one of )?\( (.*) \)", report)
    return listed[1].split(", ") if listed else []


def _missing(field: str, shape: Shape | None, expected: list[str]) -> Fault:
    members = shape.members if isinstance(shape, Complex) else {}
    needed = [name for name in expected if name in members and members[name].required]
    if len(expected) == 1 or needed:
        return fault_at(f"{field}/{(needed or expected)[0]}", "is missing")
    return fault_at(field, "needs " + " or ".join(f"<{name}>" for name in expected))


def _unexpected(field: str, parent: Shape | None, report: str) -> Fault:
    above, _, step = field.rpartition("/")
    name, expected = step.partition("[")[0], _expected(report)
    members = list(parent.members) if isinstance(parent, Complex) else []
    if name in members and expected and set(expected) <= set(members[: members.index(name)]):
        skipped = _missing(above, parent, expected)
        return Fault(f"{skipped.message[:-1]} before <{name}>.", skipped.field)
    instead = " or ".join(f"<{other}>" for other in expected)
    return fault_at(field, "does not belong here" + (f"; expected {instead}" if instead else ""))
