import pickle
import random

import pytest
from lxml import etree

from marina.core.datatypes import check_value, shape_of
from marina.core.datatypes.builtin import SIMPLE_TYPES
from marina.core.datatypes.fast_paths import fast_path_for
from marina.core.reader import check_specifications
from marina.core.refusals import Refusal
from marina.core.step_context import StepContext
from testbed.models import list_type, model, net
from tests.datatypes.kinds import typed

XS = 'xmlns:xs="http://www.w3.org/2001/XMLSchema"'


def check(kind, content, context=None, attributes="", **options):
    spec, variables = typed(v=kind, **options)
    check_value(spec, variables["v"], f"<v{attributes}>{content}</v>", context or StepContext(0))


@pytest.mark.parametrize(
    ("kind", "content", "message"),
    [
        ("long", "12,5", '<v> must be a whole number, but is "12,5".'),
        ("long", "", "<v> must be a whole number, but is empty."),
        ("byte", "300", '<v> must be a whole number from -128 to 127, but is "300".'),
        ("string", "<b/>", "<v> must be text, but holds elements."),
        ("Size", "huge", '<v> must be one of "small", "large", but is "huge".'),
        ("Percent", "101", '<v> must be at most 100, but is "101".'),
        ("Code", "abc", '<v> must have a length of at least 6, but is "abc".'),
        ("Postcode", "1", '<v> must match the pattern [1-9]\\d{3} ?[A-Z]{2}, but is "1".'),
        ("Person", "<name/>", "<v/born> is missing."),
        ("Person", "<born>2000-01-01</born>", "<v/name> is missing before <born>."),
        ("Person", "<name/><age/>", "<v/age> does not belong here; expected <born>."),
        (
            "Person",
            "<name/><born>2001-02-29</born>",
            '<v/born> must be a date such as 2030-12-31, but is "2001-02-29".',
        ),
        ("Contact", "", "<v> needs <mail> or <box>."),
        ("Bill", "nothing", "<v> must hold its parts as elements, but holds text."),
        ("Bill", "<line><what/></line>", "<v/line[1]/price> is missing."),
        ("Owner", "<name/><born>2000-01-01</born><share>1</share>", "<v/@id> is missing."),
    ],
)
def test_a_wrong_value_is_explained_with_its_field(kind, content, message):
    with pytest.raises(Refusal) as caught:
        check(kind, content)
    assert str(caught.value) == message
    assert message.startswith(f"<{caught.value.faults[0].field}> ")


def test_models_share_a_check_only_if_they_have_the_same_schema():
    def fits(item_type):
        root = net("Net", "start > A > end", inputs={"v": "List"})
        [spec] = check_specifications(model(root, schema=list_type(type=item_type)))
        check_value(spec, spec.root.inputs["v"], "<v><item>x</item></v>", StepContext(0))

    fits("xs:string")
    with pytest.raises(Refusal, match="whole number"):
        fits("xs:long")
    fits("xs:string")


def test_attributes_of_the_declaration_do_not_make_a_value_invalid():
    check("Money", "1", attributes=' label="Sum" currency="EUR"')
    with pytest.raises(Refusal, match="whole number"):
        check("long", "x", attributes=' label="Sum"')


def test_every_built_in_type_is_judged_as_lxml_judges_it():
    chance = random.Random(1)
    pieces = ["-", "+", ".", " ", "0", "1", "9", "99999", "٣", "e", "true", "&amp;", "<b/>", "\n"]
    contents = ["".join(chance.choices(pieces, k=chance.randint(0, 5))) for _ in range(150)]
    contents += [f"{sign}{'9' * n}" for sign in ("", "-") for n in (2, 3, 9, 10, 18, 19)]
    contents += [
        "0000-01-01",
        *(f"2023-{m:02}-{d:02}" for m in range(14) for d in (0, *range(28, 33))),
    ]
    spec, variables = typed(**{name: name for name in SIMPLE_TYPES if name != "NOTATION"})
    for name, variable in variables.items():
        declaration = f'<xs:schema {XS}><xs:element name="{name}" type="xs:{name}"/></xs:schema>'
        reference = etree.XMLSchema(etree.fromstring(declaration))
        for content in contents:
            element = f"<{name}>{content}</{name}>"
            try:
                check_value(spec, variable, element, StepContext(0))
                accepted = True
            except Refusal:
                accepted = False
            assert accepted == reference(etree.fromstring(element)), element


def random_type(chance, depth=0):
    """The body of a complex type, and content that is mostly valid for it."""
    values = {"xs:string": "a", "xs:long": "7", "xs:boolean": "true", "Size": "small"}
    particles, content = "", ""
    for name in "abc"[: chance.randint(1, 3)]:
        kind, value = chance.choice(list(values.items()))
        extra = chance.choice(["", "", 'minOccurs="0"', 'maxOccurs="unbounded"', 'minOccurs="0"'])
        if depth < 2 and chance.random() < 0.2:
            body, value = random_type(chance, depth + 1)
            inner = f"><xs:complexType>{body}</xs:complexType>"
        else:
            inner = f'type="{kind}"' + (f' fixed="{value}">' if chance.random() < 0.1 else ">")
        particles += f'<xs:element name="{name}" {extra} {inner}</xs:element>'
        for _ in range(chance.choice([1] * 8 + [0, 2])):
            text = chance.choice([value] * 10 + ["", "x", "8", " "])
            content += f"<{name}>{text}</{name}>" if text else f"<{name}/>"
            content += chance.choice([""] * 20 + ["\n ", "x", "<z/>"])
    group = chance.choice(["sequence"] * 5 + ["choice"])
    return f"<xs:{group}>{particles}</xs:{group}>", content


def test_structured_values_are_judged_as_lxml_judges_them():
    size = (
        '<xs:simpleType name="Size"><xs:restriction base="xs:string">'
        '<xs:enumeration value="small"/></xs:restriction></xs:simpleType>'
    )
    chance, matched = random.Random(2), 0
    for _ in range(400):
        body, content = random_type(chance)
        schema = f'{size}<xs:complexType name="T">{body}</xs:complexType>'
        spec, variables = typed(schema, v="T")
        shortcut, element = fast_path_for(shape_of(spec, variables["v"])), f"<v>{content}</v>"
        if shortcut and shortcut(element):
            whole = f'<xs:schema {XS}>{schema}<xs:element name="v" type="T"/></xs:schema>'
            etree.XMLSchema(etree.fromstring(whole)).assertValid(etree.fromstring(element))
            matched += 1
    assert 50 < matched < 350


def sequence(body, occurs=""):
    return f'<xs:complexType name="T"><xs:sequence {occurs}>{body}</xs:sequence></xs:complexType>'


UNIQUE = '<xs:unique name="u"><xs:selector xpath="."/><xs:field xpath="."/></xs:unique>'
OPTIONALS = "".join(f'<xs:element name="e{n}" minOccurs="0"/>' for n in range(150))


@pytest.mark.parametrize(
    ("kind", "options", "content", "offloaded"),
    [
        ("Person", {}, "<name/><born>2000-01-01</born>", False),
        ("Postcode", {}, "6711AB", True),
        ("YStringListType", {}, "<item />" * 20_000, True),
        ("T", {"schema": sequence('<xs:element name="a" maxOccurs="5000"/>')}, "<a/>", True),
        ("T", {"schema": sequence('<xs:element name="a"/>', 'maxOccurs="9"')}, "<a/>", True),
        ("T", {"schema": sequence(OPTIONALS)}, "", True),
        (
            "T",
            {"schema": sequence(f'<xs:element name="a" type="xs:long">{UNIQUE}</xs:element>')},
            "<a>1</a>",
            True,
        ),
    ],
    ids=["plain", "pattern", "large", "many", "counted group", "wide", "identity"],
)
def test_only_what_a_tenant_can_make_slow_is_offloaded(kind, options, content, offloaded):
    jobs = []

    def offload(*job):
        function, *arguments = pickle.loads(pickle.dumps(job))
        jobs.append(function)
        return function(*arguments)

    check(kind, content, StepContext(0, offload), **options)
    assert bool(jobs) == offloaded


@pytest.mark.parametrize(
    "opening",
    [
        '<schema xmlns="http://www.w3.org/2001/XMLSchema"',
        '<schema xmlns="http://www.w3.org/2001/XMLSchema" targetNamespace="urn:t" '
        'elementFormDefault="qualified"',
    ],
)
def test_a_schema_may_use_its_own_namespaces_and_yawls_types(opening):
    schema = (
        f'{opening} xmlns:t="urn:t" xmlns:yawl="http://www.yawlfoundation.org/yawlschema">'
        '<simpleType name="N"><restriction base="long"/></simpleType><complexType name="T">'
        '<sequence><element name="a" type="N"/><element name="b" type="t:N"/>'
        '<element name="c" type="yawl:YDocumentType"/></sequence></complexType></schema>'
    )
    text = model(net("Net", "start > A > end", inputs={"v": "T"}))
    spec = check_specifications(text.replace(f"<xs:schema {XS}></xs:schema>", schema))[0]
    with pytest.raises(Refusal) as caught:
        check_value(
            spec, spec.root.inputs["v"], "<v><a>1</a><b>x</b><c><name/></c></v>", StepContext(0)
        )
    assert [fault.field for fault in caught.value.faults] == ["v/b"]


@pytest.mark.parametrize("way", ["include", "import", "redefine"])
def test_a_schema_never_reads_another_file(tmp_path, way):
    other = tmp_path / "other.xsd"
    other.write_text(f"<xs:schema {XS}>{list_type('Outside')}</xs:schema>")
    schema = f'<xs:{way} schemaLocation="{other}"/>' + list_type(type="Outside")
    with pytest.raises(Refusal, match="does not follow imports"):
        check_specifications(model("start > A > end", schema=schema))


def test_a_long_chain_of_types_needs_no_deep_stack():
    chain = "".join(list_type(f"T{n}", type=f"T{n + 1}") for n in range(1500)) + list_type("T1500")
    with pytest.raises(Refusal, match=r"<v/item\[1\]/x> does not belong"):
        check("T0", "<item><x/></item>", schema=chain)
