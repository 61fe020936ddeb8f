"""The variables of one specification. BPMN rarely declares them, so their use gives their types."""

from dataclasses import dataclass, field

from marina.core.datatypes.library import XSD_NAMESPACE
from marina.core.documents import quote
from marina.core.model import Variable
from marina.core.notations.bpmn.expressions import Expression, Path
from marina.core.notations.bpmn.graph import Names, xml_name

_LONGEST_NAME = 40


@dataclass(eq=False, slots=True, kw_only=True)
class Datum:
    index: int
    type: str = ""  # a simple type of XSD_NAMESPACE; text if it stays empty
    declared: bool = False  # so that a use cannot change its type
    options: list[str] = field(default_factory=list)  # the only values that it may have
    hints: dict[str, None] = field(default_factory=dict)  # values that conditions look for
    exhaustive: set[str] = field(default_factory=set)  # those of gateways that allow no others
    entry: "Datum | None" = None  # for a list, the variable that takes each entry in turn
    least: int | None = None  # for a list, its fewest entries
    members: "dict[str, Datum]" = field(default_factory=dict)  # for a record
    label: str = ""
    private: bool = False  # of the translation's own making, so neither launched nor shown
    nullable: bool = False
    at_launch: bool = False

    @property
    def is_structured(self) -> bool:
        return bool(self.members) or self.least is not None


class Variables(dict[str, Datum]):
    def __init__(self) -> None:
        self._names = Names()
        self.reserved: set[str] = set()  # taken at launch, but shown on no form

    def at(self, path: Path) -> Datum:
        level: dict[str, Datum] = self
        for name in path:
            if name not in level:
                level[name] = Datum(index=len(level))
            datum = level[name]
            level = datum.members
        return datum

    def declare(self, path: Path, type: str) -> Datum:
        datum = self.at(path)
        if type and not datum.declared:
            datum.type, datum.declared = type, True
        return datum

    def fits(self, expression: Expression) -> bool:
        """Whether it uses each variable as the kind of value that it is."""
        for path, wanted in expression.types.items():
            level: dict[str, Datum] = self
            for depth, name in enumerate(path, 1):
                if (datum := level.get(name)) is None:
                    break
                if depth < len(path):
                    if datum.type or datum.least is not None:
                        return False
                elif wanted and (datum.is_structured or _family(datum.type or wanted) != wanted):
                    return False
                level = datum.members
        return True

    def use(self, expression: Expression) -> set[str]:
        """Notes what an expression tells about its variables, and returns their names."""
        for path, wanted in expression.types.items():
            datum = self.at(path)
            datum.type = datum.type or wanted
            datum.hints.update(dict.fromkeys(expression.constants.get(path, ())))
        for name in expression.nullable:
            self[name].nullable = True
        return {path[0] for path in expression.types}

    def add_private(self, words: str, type: str = "string", label: str = "") -> str:
        base = xml_name(words.lower()).replace(".", "").replace("-", "_")[:_LONGEST_NAME]
        base = base.strip("_") or "answer"
        while (name := self._names.take(base)) in self:
            pass
        self[name] = Datum(index=len(self), type=type, declared=True, private=True, label=label)
        return name

    def variable(self, name: str) -> Variable:
        """A new declaration, which may be left without a value."""
        datum = self[name]
        own_type = datum.is_structured or datum.options
        return Variable(
            name=name,
            index=datum.index,
            type=f"{name}Type" if own_type else datum.type or "string",
            namespace=XSD_NAMESPACE,
            optional=True,
            attributes={"label": datum.label} if datum.label else {},
        )

    def schema(self) -> str:
        types = (
            _type(datum, f' name="{name}Type"')
            for name, datum in self.items()
            if datum.is_structured or datum.options
        )
        return f'<xs:schema xmlns:xs="{XSD_NAMESPACE}">{"".join(types)}</xs:schema>'


def _family(type: str) -> str:
    return {"long": "decimal", "boolean": "boolean", "decimal": "decimal"}.get(type, "string")


def _type(datum: Datum, name: str = "") -> str:
    if datum.least is not None:
        like = datum.entry or datum
        entry = Datum(index=0, type=like.type, options=like.options, members=like.members)
        most = len(datum.options) or "unbounded"
        content = _element("item", entry, f'minOccurs="{datum.least}" maxOccurs="{most}"')
    elif datum.members:
        content = "".join(_element(n, one, 'minOccurs="0"') for n, one in datum.members.items())
    else:
        values = "".join(f'<xs:enumeration value="{quote(one)}"/>' for one in datum.options)
        restriction = (
            f'<xs:restriction base="xs:{datum.type or "string"}">{values}</xs:restriction>'
        )
        return f"<xs:simpleType{name}>{restriction}</xs:simpleType>"
    return f"<xs:complexType{name}><xs:sequence>{content}</xs:sequence></xs:complexType>"


def _element(name: str, datum: Datum, occurs: str) -> str:
    if datum.is_structured or datum.options:
        return f'<xs:element name="{name}" {occurs}>{_type(datum)}</xs:element>'
    return f'<xs:element name="{name}" {occurs} type="xs:{datum.type or "string"}"/>'
