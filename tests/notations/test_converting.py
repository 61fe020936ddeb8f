"""YAWL files go to text and back, and mean the same."""

import json
import random
from functools import cache

import jsonschema
import pytest
import yaml
from lxml import etree

from marina.core import commands
from marina.core.datatypes import sample_document
from marina.core.notations.files import as_text, check_model, read_model
from marina.core.notations.text import model_schema
from marina.core.notations.yawl_writer import write_yawl
from marina.core.reader import read_specifications
from testbed.corpus import ROOT, YAWL, needs_shared
from tests.kernel.driver import Driver
from tests.kernel.test_recorded_runs import TRACES, assert_announced, play
from tests.notations.meaning import meaning
from tests.reader.test_examples import work

SHARED = [path for path in sorted(YAWL.glob("specs/*/*.yawl")) if path.parent.name != "refused"]
EXAMPLES = ROOT / "examples"


@cache
def converted(path):
    """The file, its text, and the file that the text gives."""
    model = read_model(path.read_bytes())
    text = as_text(model)
    return model, text, read_model(text)


def name(path):
    return f"{path.parent.name}/{path.name}"


@pytest.mark.parametrize("path", [*SHARED, *sorted(EXAMPLES.glob("*.yawl"))], ids=name)
def test_a_model_means_the_same_as_text(path):
    before, _, after = converted(path)
    assert list(map(meaning, after.specifications)) == list(map(meaning, before.specifications))


@needs_shared
@pytest.mark.parametrize("path", TRACES, ids=name)
def test_recorded_runs_replay_on_the_text(path):
    trace = json.loads(path.read_text(encoding="utf-8"))
    spec = converted(YAWL / "specs" / trace["spec"])[2].specifications[0]
    for run in trace["runs"]:
        driver = Driver(spec, reload=False)
        play(driver, run["steps"])
        if "announced" in run:
            assert_announced(spec, run["announced"], driver.events)


@needs_shared
def test_the_text_is_under_a_fifth_of_the_xml():
    text = sum(len(converted(path)[1].encode()) for path in SHARED)
    assert 5 * text < sum(path.stat().st_size for path in SHARED)


@needs_shared
def test_what_is_written_fits_yawls_own_schema():
    schema = etree.XMLSchema(etree.parse(YAWL / "schema/YAWL_Schema4.0.xsd"))
    models = [read_model(path.read_bytes()) for path in EXAMPLES.glob("*.yaml")]
    # The schema has no place for a net's attributes. The editor does not apply it.
    files = [model.yawl for model in models if not model.specifications[0].root.attributes]
    files += [converted(path)[2].yawl for path in SHARED]
    files += [write_yawl(*converted(path)[0].specifications).xml for path in SHARED]
    for file in files:
        schema.assertValid(etree.fromstring(file.encode()))


def test_a_layout_is_written_as_it_was_read():
    [before] = read_specifications((EXAMPLES / "permit.yawl").read_bytes())
    [after] = read_specifications(write_yawl(before).xml)
    centres = [
        {name: place.centre for name, place in spec.root.layout.placements.items()}
        for spec in (before, after)
    ]
    assert centres[0] == centres[1]


def test_the_json_schema_is_published_and_fits_what_is_written():
    schema = model_schema()
    assert json.loads((ROOT / "docs/model.schema.json").read_text()) == schema
    validator = jsonschema.Draft7Validator(schema)
    validator.check_schema(schema)
    texts = [path.read_text() for path in EXAMPLES.glob("*.yaml")]
    for text in (*texts, *(converted(path)[1] for path in SHARED[::4])):
        validator.validate(yaml.load(text, _AsAnEditor))
    assert not validator.is_valid({"model": "m", "tasks": {"A": {"raeds": []}}})
    assert not validator.is_valid({"model": "m", "tasks": {"A": {"join": "and"}}})


class _AsAnEditor(yaml.CSafeLoader):
    """In YAML 1.2, a date is text."""


_AsAnEditor.add_constructor("tag:yaml.org,2002:timestamp", _AsAnEditor.construct_scalar)


@pytest.mark.parametrize(("example", "lines"), [("hello", 25), ("parking", 55), ("permit", 150)])
def test_the_examples_are_short(example, lines):
    assert len((EXAMPLES / f"{example}.yaml").read_text().splitlines()) <= lines


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.yaml")), ids=name)
def test_an_example_loads_without_warnings(path):
    assert check_model(path.read_bytes()).specifications[0].warnings == ()


@pytest.mark.parametrize("example", ["hello", "permit", "complaint"])
def test_every_task_of_an_example_can_be_done(example):

    [spec] = read_model((EXAMPLES / f"{example}.yaml").read_bytes()).specifications
    done = set()
    for seed in range(8):
        case = Driver(spec)
        case.do(commands.Launch(sample_document(spec, spec.root.inputs, spec.root.id)))
        done.update(work(case, random.Random(seed)))
        assert case.case.state == "completed"
    assert done == spec.gateways.keys() - {"Lapse"}
