import random
import subprocess
import sys

import pytest

from marina.core.datatypes import check_value, from_text_cells, sample_document, to_json
from marina.core.datatypes.samples import sample_text
from marina.core.documents import split_values
from marina.core.model import Decomposition
from marina.core.notations.files import read_model
from marina.core.reader import read_specifications
from marina.core.refusals import Refusal
from marina.core.step_context import StepContext
from testbed.corpus import ROOT, YAWL, needs_shared
from testbed.models import var
from tests.datatypes.kinds import KINDS, typed
from tests.portal.form_harness import FormHarness

OWNER = Decomposition(id="T")


def paper(data=None, **declared):
    spec, variables = typed(**declared)
    return FormHarness(spec, OWNER, {}, variables, data and f"<T>{data}</T>")


def attributed(type="string", **attributes):
    return var(type, attributes={name.replace("_", "-"): v for name, v in attributes.items()})


@pytest.mark.parametrize(("kind", "attributes", "content", "expected"), KINDS)
async def test_a_value_of_any_kind_comes_back_as_it_went_in(kind, attributes, content, expected):
    spec, variables = typed(v=kind)
    sheet = FormHarness(spec, OWNER, {}, variables, f"<T><v{attributes}>{content}</v></T>")
    document = await sheet.send()
    assert document, sheet.errors
    if kind == "string":  # a browser knows only one kind of line end
        expected = expected.replace("\r\n", "\n")
    assert to_json(spec, variables, document) == {"v": expected}


async def test_each_error_stands_beside_its_field_and_nothing_typed_is_lost():
    sheet = paper(who="Person", share="Percent", size="Size", note="string")
    typed_in = {"data/who/name": "<b>", "data/share": "101", "data/note": "one\ntwo"}
    assert await sheet.send(typed_in) is None
    assert sheet.errors == {
        "data/who/born": "Fill this in.",
        "data/share": 'Share must be at most 100, but is "101".',
        "data/size": "Choose one.",
    }
    assert sheet.fields.items() >= typed_in.items()
    share = sheet.page.get_element_by_id("data/share")
    assert (
        "at most 100" in sheet.page.get_element_by_id(share.get("aria-describedby")).text_content()
    )


async def test_rows_are_added_and_removed_and_an_error_finds_its_row():
    sheet = paper(bill="Bill")
    for number, price in enumerate(("1", "2", "x"), 1):
        await sheet.send(add="data/bill/line")
        await sheet.send({f"data/bill/line[{number}]/price": price}, do="draft")
    await sheet.send(remove="data/bill/line#1")
    assert await sheet.send() is None
    assert list(sheet.errors) == ["data/bill/line[3]/price"]
    assert await sheet.send({"data/bill/line[3]/price": "3,50"}) == (
        "<T><bill><line><what></what><price>2</price></line>"
        "<line><what></what><price>3.50</price></line></bill></T>"
    )


async def test_only_the_chosen_branch_counts_and_the_other_keeps_its_text():
    sheet = paper(to="Contact")
    document = await sheet.send({"data/to?": "1", "data/to/mail": "kept", "data/to/box": "4"})
    assert document == "<T><to><box>4</box></to></T>"
    assert sheet.fields["data/to/mail"] == "kept"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("12,5", "12.5"),
        ("0,125", "0.125"),
        ("1.250,50", "1250.50"),
        ("1,250.50", "1250.50"),
        ("1 500", "1500"),
        ("-1.234.567", "-1234567"),
    ],
)
async def test_a_number_with_one_reading_is_taken_and_read_back(text, value):
    sheet = paper(fee="decimal")
    assert await sheet.send({"data/fee": text}) == f"<T><fee>{value}</fee></T>"
    assert f"Read as {value.removesuffix('0') if '.' in value else value}<" in sheet.html


@pytest.mark.parametrize("kind", ["decimal", "double", "long"])
@pytest.mark.parametrize("text", ["1,500", "1.500"])
async def test_a_number_with_two_readings_is_asked_about(kind, text):
    sheet = paper(fee=kind)
    assert await sheet.send({"data/fee": text}) is None
    assert "could be 1500 or 1.5." in sheet.errors["data/fee"]
    assert await sheet.send({"data/fee!": "1500"}) == "<T><fee>1500</fee></T>"
    assert await sheet.send({"data/fee": "2.500"}) is None


async def test_a_stored_number_is_not_asked_about():
    sheet = paper("<fee>1.250</fee>", fee="decimal")
    assert await sheet.send() == "<T><fee>1.250</fee></T>"


def test_typed_cells_follow_the_same_rule_for_numbers():
    spec, variables = typed(fee="decimal")
    document = from_text_cells(spec, variables, "T", {"fee": "1.250,5"})
    assert document == "<T><fee>1250.5</fee></T>"
    with pytest.raises(Refusal, match=r"could be 1234 or 1\.2340"):
        from_text_cells(spec, variables, "T", {"fee": "1.234"})


async def test_pickers_may_leave_out_the_seconds():
    sheet = paper(at="time", on="dateTime")
    assert await sheet.send({"data/at": "09:30", "data/on": "2030-01-02T09:30"}) == (
        "<T><at>09:30:00</at><on>2030-01-02T09:30:00</on></T>"
    )


async def test_blank_optional_values_are_left_out_and_defaults_are_offered():
    spec, variables = typed(a=attributed("long", optional="true"), b="long")
    variables["b"].default_value = "7"
    sheet = FormHarness(spec, OWNER, {}, variables)
    assert sheet.fields["data/b"] == "7"
    assert await sheet.send() == "<T><b>7</b></T>"


async def test_read_only_and_hidden_values_cannot_be_changed_by_posting_them():
    sheet = paper(
        "<a>1</a><b>secret</b><c>3</c><d>4</d>",
        a=attributed(readOnly="true"),
        b=attributed(hide="true"),
        c=attributed(hideIf="/T/a/text() = '1'"),
        d=attributed(hideIf="/T/a/text() = '2'"),
    )
    assert "secret" not in sheet.html
    posted = {f"data/{name}": "changed" for name in "abcd"}
    assert await sheet.send(posted) == "<T><a>1</a><b>secret</b><c>3</c><d>changed</d></T>"


async def test_the_editors_labels_hints_and_rules_apply():
    rules = {"mandatory": "true", "maxLength": "3", "textarea": "true"}
    sheet = paper(v=attributed(label="Why:", tooltip="Be brief", text_above="Listen", **rules))
    assert sheet.page.xpath("//label[@for='data/v']/text()") == ["Why"]
    assert sheet.page.get_element_by_id("data/v").tag == "textarea"
    assert all(text in sheet.html for text in ("Listen", "Be brief · Up to 3 characters"))
    await sheet.send()
    assert sheet.errors == {"data/v": "Fill this in."}
    await sheet.send({"data/v": "long"})
    assert sheet.errors == {"data/v": "Why must be up to 3 characters."}


async def test_a_value_too_large_for_fields_is_edited_as_xml_and_loses_nothing():
    content = "<v>" + "<item>x</item>" * 5000 + "</v>"
    sheet = paper(content, v="YStringListType")
    assert await sheet.send() == f"<T>{content}</T>"
    assert await sheet.send({"data/v/$xml": "<item>"}) is None
    assert list(sheet.errors) == ["data/v/$xml"]


def test_a_type_that_doubles_at_each_level_still_gives_a_small_page():
    levels = "".join(
        f'<xs:complexType name="L{n}"><xs:sequence><xs:element name="a" type="L{n + 1}"/>'
        f'<xs:element name="b" type="L{n + 1}"/></xs:sequence></xs:complexType>'
        for n in range(30)
    )
    spec, variables = typed(levels + '<xs:complexType name="L30"/>', v="L0")
    assert "data/v/$xml" in FormHarness(spec, OWNER, {}, variables).fields


async def test_whatever_is_posted_gives_a_valid_document_or_an_error():
    spec, variables = typed(**{f"v{n}": kind for n, (kind, *_) in enumerate(KINDS)})
    chance = random.Random(7)
    junk = ["", "1", "1 1 2", "-1", "<", "]]>&", "\x0b", "9" * 5000, "true", "a b c", "é#[", "0"]
    accepted = 0
    for name, variable in [*variables.items()] * 3:
        sheet = FormHarness(spec, OWNER, {}, {name: variable})
        keys = list(sheet.fields)
        await sheet.send(**{chance.choice(["add", "remove", "detach"]): chance.choice(keys)[:-1]})
        if document := await sheet.send(
            {chance.choice(keys): chance.choice(junk) for _ in range(3)}
        ):
            check_value(spec, variable, split_values(document)[1][name], StepContext(0))
            accepted += 1
    assert accepted > 10


def manual_tasks():
    for file in sorted((YAWL / "specs").glob("*/*")):
        if file.parent.name not in ("refused", "random"):
            for spec in read_specifications(file.read_bytes()):
                yield from ((spec, one) for one in spec.gateways.values() if not one.automated)


async def fill_in(sheet):
    """As a person would: send it, and answer whatever it marks."""
    for _ in range(4):
        errors = sheet.form.errors
        answers = {one.key: sample_text(one.shape) for one in errors if hasattr(one, "shape")}
        answers |= {f"{one.key}/name": "a.pdf" for one in errors if not hasattr(one, "shape")}
        if document := await sheet.send(answers):
            return document
    raise AssertionError((sheet.errors, sheet.form.refusal))


@needs_shared
async def test_every_manual_task_in_the_corpus_has_a_form_that_can_be_submitted():
    count = 0
    for spec, gateway in manual_tasks():
        for data in (None, sample_document(spec, gateway.inputs, gateway.id)):
            sheet = FormHarness(spec, gateway, gateway.inputs, gateway.outputs, data)
            values = split_values(await fill_in(sheet))[1]
            for name, variable in gateway.outputs.items():
                if name in values or not variable.optional:
                    check_value(spec, variable, values[name], StepContext(0))
        count += 1
    assert count > 500


def test_pages_and_forms_import_no_database_and_no_ray():
    script = "import sys, marina.web.pages, marina.web.forms; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert not {"sqlalchemy", "marina.store", "ray"} & set(loaded)


async def test_a_file_is_required_unless_it_is_optional():
    sheet = paper(plan="YDocumentType", photo=var("YDocumentType", attributes={"optional": "true"}))
    assert await sheet.send() is None
    assert sheet.errors == {"data/plan": "Choose a file."}
    assert await sheet.send({"data/plan/id": "1", "data/plan/name": "plan.pdf"})


async def test_a_value_that_misses_its_pattern_gets_an_example_that_fits():
    sheet = paper(postcode="Postcode")
    assert await sheet.send({"data/postcode": "Ede"}) is None
    assert sheet.errors == {"data/postcode": "Postcode must look like 1111AA."}
    assert await sheet.send({"data/postcode": "1111AA"})


async def test_spaces_around_a_text_go_only_if_its_type_refuses_them():
    text = """
    model: m
    types:
      Owner:
        name: required text
        postcode: text matching [0-9]{4} [A-Z]{2}
        padded: text matching .{3}
    input: {owner: Owner}
    tasks: {A: }
    """
    [spec] = read_model(text).specifications
    sheet = FormHarness(spec, OWNER, {}, spec.root.inputs)
    assert not await sheet.send({"data/owner/postcode": " 6711 AB ", "data/owner/padded": "a  "})
    assert sheet.errors == {"data/owner/name": "Fill this in."}
    assert await sheet.send({"data/owner/name": "Jo "}) == (
        "<T><owner><name>Jo </name><postcode>6711 AB</postcode><padded>a  </padded></owner></T>"
    )
