"""The types that every specification has without defining them: XSD's and YAWL's own."""

INTEGER_RANGES: dict[str, tuple[int | None, int | None]] = {
    "integer": (None, None),
    "nonNegativeInteger": (0, None),
    "positiveInteger": (1, None),
    "nonPositiveInteger": (None, 0),
    "negativeInteger": (None, -1),
    "long": (-(2**63), 2**63 - 1),
    "int": (-(2**31), 2**31 - 1),
    "short": (-(2**15), 2**15 - 1),
    "byte": (-(2**7), 2**7 - 1),
    "unsignedLong": (0, 2**64 - 1),
    "unsignedInt": (0, 2**32 - 1),
    "unsignedShort": (0, 2**16 - 1),
    "unsignedByte": (0, 2**8 - 1),
}

# Name -> what to call it in a message, and a valid value.
SIMPLE_TYPES: dict[str, tuple[str, str]] = {
    **dict.fromkeys(INTEGER_RANGES, ("a whole number", "1")),
    **dict.fromkeys(("decimal", "float", "double"), ("a number such as 12.5", "1.5")),
    **dict.fromkeys(("string", "normalizedString", "token", "anySimpleType"), ("text", "text")),
    **dict.fromkeys(
        ("Name", "NCName", "QName", "NOTATION", "ID", "IDREF", "ENTITY"),
        ("a name that starts with a letter, without spaces", "name"),
    ),
    **dict.fromkeys(("NMTOKENS", "IDREFS", "ENTITIES"), ("names separated by spaces", "name")),
    "NMTOKEN": ("a word without spaces", "word"),
    "boolean": ("true or false", "true"),
    "date": ("a date such as 2030-12-31", "2030-12-31"),
    "time": ("a time such as 14:30:00", "14:30:00"),
    "dateTime": ("a date and time such as 2030-12-31T14:30:00", "2030-12-31T14:30:00"),
    "duration": ("a duration such as P2DT12H", "P1D"),
    "gYear": ("a year such as 2030", "2030"),
    "gYearMonth": ("a month such as 2030-12", "2030-12"),
    "gMonth": ("a month such as --12", "--12"),
    "gMonthDay": ("a day such as --12-31", "--12-31"),
    "gDay": ("a day such as ---31", "---31"),
    "anyURI": ("a URL", "https://example.org/"),
    "language": ("a language code such as en-GB", "en"),
    "hexBinary": ("pairs of hexadecimal digits", "00"),
    "base64Binary": ("data in base64", "AA=="),
}
XSD_TYPES = frozenset({*SIMPLE_TYPES, "anyType"})


def _element(name: str, kind: str, least: int = 1, most: str = "1") -> str:
    return f'<element name="{name}" type="{kind}" minOccurs="{least}" maxOccurs="{most}"/>'


def _degrees(name: str, most: int) -> str:
    return (
        f'<element name="{name}"><simpleType><restriction base="decimal">'
        f'<minInclusive value="-{most}"/><maxInclusive value="{most}"/>'
        "</restriction></simpleType></element>"
    )


_POINT = "YGeoLatLongType"
_LABEL = _element("label", "string", 0)
_TRIGGER = (
    '<element name="trigger"><simpleType><restriction base="string">'
    '<enumeration value="OnEnabled"/><enumeration value="OnExecuting"/>'
    "</restriction></simpleType></element>"
)
_SEQUENCES = {
    "YDocumentType": _element("id", "long", 0) + _element("name", "string"),
    "YTimerType": _TRIGGER + _element("expiry", "string") + _element("workdays", "boolean", 0),
    "YStringListType": _element("item", "string", 0, "unbounded"),
    _POINT: _degrees("latitude", 90) + _degrees("longitude", 180),
    "YGeoMarkerType": _LABEL + _element("point", _POINT),
    "YGeoCircleType": _LABEL + _element("center", _POINT) + _element("radius", "float"),
    "YGeoRectType": _LABEL + _element("top-left", _POINT) + _element("bottom-right", _POINT),
    "YGeoPolygonType": _LABEL + _element("vertex", _POINT, 2, "unbounded"),
    "YGeoLatLongListType": _element("point", _POINT, 1, "unbounded"),
    **{
        f"YGeo{figure}ListType": _element(figure.lower(), f"YGeo{figure}Type", 1, "unbounded")
        for figure in ("Marker", "Circle", "Rect", "Polygon")
    },
}
YAWL_TYPES_SCHEMA = '<schema xmlns="http://www.w3.org/2001/XMLSchema">{}</schema>'.format(
    "".join(
        f'<complexType name="{name}"><sequence>{parts}</sequence></complexType>'
        for name, parts in _SEQUENCES.items()
    )
)
