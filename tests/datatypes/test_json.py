import json
from decimal import Decimal

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from marina.core.datatypes import (
    check_value,
    from_json,
    from_text_cells,
    json_schema,
    sample_document,
    sample_value,
    shape_of,
    to_json,
)
from marina.core.datatypes.builtin import SIMPLE_TYPES
from marina.core.datatypes.shapes import Simple
from marina.core.documents import parse, split_values
from marina.core.reader import read_specifications
from marina.core.refusals import Cause, Refusal
from marina.core.step_context import StepContext
from testbed.corpus import YAWL, needs_shared
from tests.datatypes.kinds import KINDS, typed

ENCODER = msgspec.json.Encoder(decimal_format="number")
DECODER = msgspec.json.Decoder(float_hook=Decimal)
TYPES = list(dict.fromkeys(kind[0] for kind in KINDS))
SPEC, VARIABLES = typed(**{f"v{name}": name for name in TYPES})


def over_the_wire(value):
    return DECODER.decode(ENCODER.encode(value))


def check_all(spec, variables, document):
    for name, element in split_values(document)[1].items():
        check_value(spec, variables[name], element, StepContext(0))


def faults_of(call, *arguments):
    with pytest.raises(Refusal) as caught:
        call(*arguments)
    assert caught.value.cause is Cause.INVALID
    return {fault.field: fault.message for fault in caught.value.faults}


@pytest.mark.parametrize(("kind", "attributes", "content", "expected"), KINDS)
def test_every_kind_of_value_keeps_its_type_and_survives_a_round_trip(
    kind, attributes, content, expected
):
    name = f"v{kind}"
    document = f"<Net><{name}{attributes}>{content}</{name}></Net>"
    check_all(SPEC, VARIABLES, document)
    converted = to_json(SPEC, VARIABLES, document)
    assert repr(converted) == repr({name: expected})
    assert from_json(SPEC, VARIABLES, "Net", over_the_wire(converted)) == document
    schema = json.loads(json.dumps(json_schema(SPEC, {name: VARIABLES[name]})))
    Draft202012Validator.check_schema(schema)
    Draft202012Validator(schema).validate(json.loads(ENCODER.encode(converted)))


def test_variables_come_out_in_index_order_and_absent_ones_stay_absent():
    spec, variables = typed(z="long", m="long", a="long")
    assert from_json(spec, variables, "N", {"a": 1, "z": 2.0}) == "<N><z>2</z><a>1</a></N>"


def test_a_variable_without_a_value_is_null_and_data_that_does_not_fit_is_kept_as_xml():
    spec, variables = typed(n="long", who="Person", odd="long", mixed="Person", far="double")
    document = "<N><n/><who/><odd>x</odd><mixed><born>1</born><name/></mixed><far>INF</far></N>"
    converted = to_json(spec, variables, document)
    assert converted == {
        "n": None,
        "who": None,
        "odd": {"$xml": "x"},
        "mixed": {"$xml": "<born>1</born><name/>"},
        "far": "INF",
    }
    assert from_json(spec, variables, "N", converted) == document


def test_attributes_of_the_declaration_are_not_data():
    assert to_json(SPEC, VARIABLES, '<N><vlong label="Cost">5</vlong></N>') == {"vlong": 5}


def test_every_wrong_field_is_named():
    data = {
        "vlong": "12",
        "vboolean": 1,
        "vdecimal": Decimal("1e999999"),
        "vstring": "a\x00",
        "vPerson": {"nmae": "A", "born": "2000-01-01"},
        "vBill": {"line": [{"what": "x", "price": 1}, {"what": "y", "price": True}]},
        "vOpen": {"$xml": "</vOpen><vlong>1"},
        "vlnog": 1,
    }
    faults = faults_of(from_json, SPEC, VARIABLES, "Net", data)
    assert faults["vlong"] == '<vlong> must be a whole number, but is the text "12".'
    assert faults["vPerson/nmae"] == "<vPerson/nmae> is not known here; did you mean name?"
    assert set(faults) == {
        *("vlong", "vboolean", "vdecimal", "vstring", "vlnog", "vOpen"),
        *("vPerson/nmae", "vPerson/name", "vBill/line[2]/price"),
    }


def test_the_deepest_data_converts_both_ways_and_deeper_data_is_refused():
    def tree(depth):
        node = {"n": 1, "node": []}
        for _ in range(depth):
            node = {"n": 1, "node": [node]}
        return {"vTree": {"node": node}}

    document = from_json(SPEC, VARIABLES, "Net", tree(196))
    assert to_json(SPEC, VARIABLES, document) == tree(196)
    with pytest.raises(Refusal, match="deep"):
        from_json(SPEC, VARIABLES, "Net", tree(400))


NAMES = ["name", "born", "line", "what", "price", "share", "box", "a", "b", "n", "node", "walk"]
KEYS = st.sampled_from([*NAMES, "$xml", "$value", "$items", "@id", "@x", "@", "@{u}v"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.decimals() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list(VARIABLES)), JSON)
def test_any_json_is_refused_or_becomes_xml_that_round_trips(name, value):
    try:
        document = from_json(SPEC, VARIABLES, "Net", {name: value})
    except Refusal:
        return
    converted = to_json(SPEC, VARIABLES, document)
    again = from_json(SPEC, VARIABLES, "Net", over_the_wire(converted))
    assert to_json(SPEC, VARIABLES, again) == converted


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.fixed_dictionaries(
            {
                "what": st.text(
                    st.characters(min_codepoint=32, max_codepoint=0xD7FF) | st.just("\r")
                ),
                "price": st.decimals(allow_nan=False, allow_infinity=False),
            }
        ),
        max_size=3,
    )
)
def test_text_and_decimals_come_back_exactly(lines):
    data = {"vBill": {"line": lines}}
    document = from_json(SPEC, VARIABLES, "Net", over_the_wire(data))
    assert to_json(SPEC, VARIABLES, document) == data


def test_the_json_schema_carries_facets_choices_and_recursion():
    properties = json_schema(SPEC, VARIABLES)["properties"]
    assert properties["vSize"] == {"type": "string", "enum": ["small", "large"]}
    assert properties["vMajority"]["exclusiveMinimum"] == 50
    assert properties["vPerson"]["required"] == ["name", "born"]
    validator = Draft202012Validator(json_schema(SPEC, VARIABLES) | {"required": []})
    for wrong in (
        {"vContact": {"mail": "a", "box": 1}},
        {"vPostcode": "x6711 AB"},
        {"vCode": "abc"},
        {"vTree": {"node": {"n": 1, "node": [{"n": "two"}]}}},
    ):
        assert not validator.is_valid(wrong)


def test_a_shape_resolves_extension_and_restriction():
    owner = shape_of(SPEC, VARIABLES["vOwner"])
    assert list(owner.members) == ["name", "born", "phone", "share"]
    majority = shape_of(SPEC, VARIABLES["vMajority"])
    assert isinstance(majority, Simple)
    assert (majority.base, majority.facets["maxInclusive"]) == ("int", "100")


def test_a_sample_of_every_type_is_valid():
    needs_context = {"NOTATION", "ENTITY", "ENTITIES"}
    names = [*TYPES, *(SIMPLE_TYPES.keys() - needs_context), "YGeoPolygonListType"]
    spec, variables = typed(**{f"v{name}": name for name in names})
    check_all(spec, variables, sample_document(spec, variables, "Net"))
    assert sample_value(spec, variables["vContact"]) == {"mail": "text"}


def test_cells_are_typed_by_the_shape():
    spec, variables = typed(who="Person", bill="Bill", ok="boolean", at="dateTime", size="Size")
    cells = {
        " Who.Name": "",
        "who/born": " 2000-01-01 ",
        "who.phone": "",
        "bill.line[3].price": "2.50",
        "bill.line[3].what": "007",
        "bill.line[2].what": "",
        "bill.line[2].price": "",
        "ok": "TRUE",
        "at": "2030-01-02 09:30",
        "size": "Large",
        "": "",
    }
    assert to_json(spec, variables, from_text_cells(spec, variables, "N", cells)) == {
        "who": {"name": "", "born": "2000-01-01"},
        "bill": {"line": [{"what": "007", "price": Decimal("2.50")}]},
        "ok": True,
        "at": "2030-01-02T09:30:00",
        "size": "large",
    }


def test_cells_reach_attributes_and_repeating_groups():
    spec, variables = typed(sum="Money", route="Route")
    cells = {
        "sum": "1",
        "sum.@currency": "EUR",
        "route.$items[2].walk": "3",
        "route.$items.say": "a",
    }
    assert from_text_cells(spec, variables, "N", cells) == (
        '<N><sum currency="EUR">1</sum><route><say>a</say><walk>3</walk></route></N>'
    )


def test_a_wrong_cell_is_named():
    spec, variables = typed(cost="long", who="Person", n="long")
    cells = {"cost": "12,5", "who": "A", "who.age": "3", "n": "1", "N": "2"}
    faults = faults_of(from_text_cells, spec, variables, "N", cells)
    assert faults["cost"] == '<cost> must be a whole number, but is "12,5".'
    assert "like who.name" in faults["who"]
    assert set(faults) == {"cost", "who", "who/age", "n"}


def same_data(one, other):
    def value(element):
        text = (element.text or "").strip() if len(element) else element.text or ""
        try:
            return Decimal({"true": "1", "false": "0"}.get(text, text))
        except ArithmeticError:
            return text

    def by_name(element):
        return sorted(element, key=lambda child: child.tag)

    alike = (one.tag, len(one), value(one)) == (other.tag, len(other), value(other))
    return alike and all(map(same_data, by_name(one), by_name(other)))


def documents_in(value):
    if isinstance(value, str) and value.startswith("<"):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from documents_in(part)


@needs_shared
def test_all_recorded_data_round_trips_and_every_recorded_type_has_a_valid_sample():
    count = 0
    for path in sorted((YAWL / "traces").glob("*/*.json")):
        trace = json.loads(path.read_text())
        spec = read_specifications((YAWL / "specs" / trace["spec"]).read_bytes())[0]
        for _, variable in spec.declared_variables():
            one = {variable.name: variable}
            check_all(spec, one, sample_document(spec, one, "data"))
        for document in set(documents_in(trace["runs"])):
            original = parse(document)
            owner = spec.decomposition(original.tag)
            if owner is None:
                continue
            variables = getattr(owner, "variables", owner.outputs | owner.inputs)
            converted = over_the_wire(to_json(spec, variables, document))
            back = parse(from_json(spec, variables, original.tag, converted))
            assert same_data(original, back), (path.name, document)
            count += 1
    assert count > 1000
