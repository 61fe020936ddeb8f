"""The rules of a control as plain data, for a phone to find mistakes before the server can.

They cover the usual types and facets. The server checks everything again on the return.
"""

import re

from msgspec import Struct

from marina.core.datatypes.builtin import INTEGER_RANGES, SIMPLE_TYPES
from marina.web.forms.controls import BOUNDS, Control
from marina.web.languages import gettext as _
from marina.web.languages import translated

_DECIMAL = r"[+-]?(\d+([.,]\d*)?|[.,]\d+)"
_NUMBERS = {
    "integer": r"[+-]?\d+",
    "decimal": _DECIMAL,
    "float": rf"{_DECIMAL}([eE][+-]?\d+)?|-?INF|NaN",
}
_DAY, _TIME = r"-?\d{4,}-\d\d-\d\d", r"\d\d:\d\d(:\d\d(\.\d+)?)?"
_ZONE = r"(Z|[+-]\d\d:\d\d)?"
_SPELLINGS = {
    "date": _DAY + _ZONE,
    "time": _TIME + _ZONE,
    "dateTime": f"{_DAY}T{_TIME}{_ZONE}",
    "gYear": r"-?\d{4,}" + _ZONE,
    "gYearMonth": r"-?\d{4,}-(0[1-9]|1[0-2])" + _ZONE,
    "duration": r"-?P(?=.)(\d+Y)?(\d+M)?(\d+D)?(T(?=.)(\d+H)?(\d+M)?(\d+(\.\d+)?S)?)?",
}
# What XSD's patterns have and JavaScript's lack, or read otherwise.
_ONLY_XSD = re.compile(r"\\[iIcCwW]|\\[pP]\{Is|-\[|\$|(?<!\[)\^")


class Check(Struct, array_like=True):
    test: str  # "pattern", "unambiguous" or the name of a facet
    limit: str
    message: str


def checks_of(control: Control) -> list[Check]:
    """What a text that is not blank must pass, in order."""
    shape, checks = control.shape, []
    if control.is_xml or shape.item or shape.members or control.kind in ("checkbox", "select"):
        return []

    def must_be(test: str, limit: object, wanted: str) -> None:
        checks.append(Check(test, str(limit), translated(f"{control.label} must be {wanted}.")))

    if spelling := _NUMBERS.get(shape.kind) or _SPELLINGS.get(shape.base):
        must_be("pattern", spelling, SIMPLE_TYPES[shape.base][0])
    if control.is_number:
        advice = _("This can be read in two ways. Leave out the separator, or add a 0 at the end.")
        checks.append(Check("unambiguous", r"[+-]?[1-9]\d{0,2}[.,]\d{3}", advice))
    least, most = INTEGER_RANGES.get(shape.base, (None, None))
    ranges = [("minInclusive", least), ("maxInclusive", most)]
    for facet, limit in (*shape.facets.items(), *ranges):
        if facet in BOUNDS and limit is not None:
            must_be(facet, limit, BOUNDS[facet].format(limit))
    for pattern in shape.patterns:
        if not _ONLY_XSD.search(pattern) and shape.base == "string":
            if control.example:
                message = translated(f"{control.label} must look like {control.example}.")
            else:
                message = _("This does not have the right form.")
            checks.append(Check("pattern", pattern, message))
    return checks
