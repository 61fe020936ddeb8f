"""One type of every kind, each with valid content and the JSON that stands for it."""

from decimal import Decimal

from testbed.models import load, net

SCHEMA = """
<xs:simpleType name="Postcode"><xs:restriction base="xs:string">
  <xs:pattern value="[1-9]\\d{3} ?[A-Z]{2}"/></xs:restriction></xs:simpleType>
<xs:simpleType name="Size"><xs:restriction base="xs:string">
  <xs:enumeration value="small"/><xs:enumeration value="large"/></xs:restriction></xs:simpleType>
<xs:simpleType name="Percent"><xs:restriction base="xs:int">
  <xs:minInclusive value="0"/><xs:maxInclusive value="100"/></xs:restriction></xs:simpleType>
<xs:simpleType name="Majority"><xs:restriction base="Percent">
  <xs:minExclusive value="50"/></xs:restriction></xs:simpleType>
<xs:simpleType name="Code"><xs:restriction base="xs:string">
  <xs:minLength value="6"/><xs:maxLength value="8"/></xs:restriction></xs:simpleType>
<xs:simpleType name="Scores"><xs:list itemType="Percent"/></xs:simpleType>
<xs:simpleType name="When"><xs:union memberTypes="xs:date xs:long"/></xs:simpleType>
<xs:complexType name="Person"><xs:sequence>
  <xs:element name="name" type="xs:string"/><xs:element name="born" type="xs:date"/>
  <xs:element name="phone" type="xs:string" minOccurs="0"/></xs:sequence></xs:complexType>
<xs:complexType name="Owner"><xs:complexContent><xs:extension base="Person"><xs:sequence>
  <xs:element name="share" type="Percent" nillable="true"/></xs:sequence>
  <xs:attribute name="id" type="xs:long" use="required"/>
  </xs:extension></xs:complexContent></xs:complexType>
<xs:complexType name="Money"><xs:simpleContent><xs:extension base="xs:decimal">
  <xs:attribute name="currency" type="xs:string"/></xs:extension></xs:simpleContent>
</xs:complexType>
<xs:complexType name="Bill"><xs:sequence>
  <xs:element name="line" minOccurs="0" maxOccurs="unbounded"><xs:complexType><xs:sequence>
    <xs:element name="what" type="xs:string"/><xs:element name="price" type="xs:decimal"/>
  </xs:sequence></xs:complexType></xs:element></xs:sequence></xs:complexType>
<xs:complexType name="Contact"><xs:choice>
  <xs:element name="mail" type="xs:string"/><xs:element name="box" type="xs:long"/>
</xs:choice></xs:complexType>
<xs:complexType name="Flags"><xs:all>
  <xs:element name="a" type="xs:boolean"/><xs:element name="b" type="xs:boolean" minOccurs="0"/>
</xs:all></xs:complexType>
<xs:group name="Step"><xs:choice>
  <xs:element name="walk" type="xs:long"/><xs:element name="say" type="xs:string"/>
</xs:choice></xs:group>
<xs:complexType name="Route"><xs:group ref="Step" maxOccurs="unbounded"/></xs:complexType>
<xs:element name="node"><xs:complexType><xs:sequence><xs:element name="n" type="xs:long"/>
  <xs:element ref="node" minOccurs="0" maxOccurs="2"/></xs:sequence></xs:complexType></xs:element>
<xs:complexType name="Tree"><xs:sequence><xs:element ref="node"/></xs:sequence></xs:complexType>
<xs:complexType name="Letter" mixed="true"><xs:sequence>
  <xs:element name="b" type="xs:string" minOccurs="0"/></xs:sequence></xs:complexType>
<xs:complexType name="Open"><xs:sequence>
  <xs:any processContents="skip" maxOccurs="unbounded"/></xs:sequence></xs:complexType>
<xs:element name="pet" type="xs:string" abstract="true"/>
<xs:element name="cat" substitutionGroup="pet"/><xs:element name="dog" substitutionGroup="pet"/>
<xs:complexType name="Home"><xs:sequence><xs:element ref="pet"/></xs:sequence></xs:complexType>
<xs:complexType name="Nothing"/>
"""
_NIL = 'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:nil="true"'

# Type, what follows the variable's name in its start tag, content, JSON.
KINDS = [
    ("string", "", " a &amp; b&#13;\n", " a & b\r\n"),
    ("string", "", "007", "007"),
    ("long", "", "-9223372036854775808", -(2**63)),
    ("decimal", "", "0.10", Decimal("0.10")),
    ("decimal", "", "0.00000001", Decimal("0.00000001")),
    ("decimal", "", "1234567890.1234567890123", Decimal("1234567890.1234567890123")),
    ("double", "", "1.5E+300", Decimal("1.5E+300")),
    ("boolean", "", "false", False),
    ("date", "", "2030-02-28", "2030-02-28"),
    ("dateTime", "", "2030-02-28T10:00:00.5+01:00", "2030-02-28T10:00:00.5+01:00"),
    ("Postcode", "", "6711 AB", "6711 AB"),
    ("Size", "", "large", "large"),
    ("Majority", "", "51", 51),
    ("Code", "", "abcdefg", "abcdefg"),
    ("Scores", "", "1 20 100", [1, 20, 100]),
    ("When", "", "12", "12"),
    ("Person", "", "<name>A</name><born>2000-01-01</born>", {"name": "A", "born": "2000-01-01"}),
    (
        "Owner",
        ' id="7"',
        f"<name></name><born>2000-01-01</born><share {_NIL}/>",
        {"@id": 7, "name": "", "born": "2000-01-01", "share": None},
    ),
    ("Money", ' currency="EUR"', "12.50", {"@currency": "EUR", "$value": Decimal("12.50")}),
    ("Bill", "", "", {"line": []}),
    (
        "Bill",
        "",
        "<line><what>x</what><price>2</price></line>",
        {"line": [{"what": "x", "price": Decimal(2)}]},
    ),
    ("Contact", "", "<box>4</box>", {"box": 4}),
    ("Flags", "", "<a>true</a><b>false</b>", {"a": True, "b": False}),
    (
        "Route",
        "",
        "<walk>1</walk><say>hi</say><walk>2</walk>",
        {"$items": [{"walk": 1}, {"say": "hi"}, {"walk": 2}]},
    ),
    (
        "Tree",
        "",
        "<node><n>1</n><node><n>2</n></node></node>",
        {"node": {"n": 1, "node": [{"n": 2, "node": []}]}},
    ),
    ("Letter", "", "Dear <b>you</b>,", {"$xml": "Dear <b>you</b>,"}),
    ("Open", "", '<x y="1"/>', {"$xml": '<x y="1"/>'}),
    ("Home", "", "<dog>Rex</dog>", {"dog": "Rex"}),
    ("Nothing", "", "", {}),
    ("anyType", "", "plain", "plain"),
    ("anyType", "", "<x>1</x>", {"$xml": "<x>1</x>"}),
    ("YDocumentType", "", "<id>3</id><name>a.pdf</name>", {"id": 3, "name": "a.pdf"}),
    (
        "YTimerType",
        "",
        "<trigger>OnEnabled</trigger><expiry>P1D</expiry>",
        {"trigger": "OnEnabled", "expiry": "P1D"},
    ),
    ("YStringListType", "", "<item>a</item>", {"item": ["a"]}),
]


def typed(schema=SCHEMA, **variables):
    """A specification with these variables, and the variables."""
    spec = load(net("Net", "start > A > end", inputs=variables), schema=schema)
    return spec, spec.root.inputs
