"""A damaged file is read or refused, and what is read can be used. Nothing else is raised."""

import contextlib
import json
import random
from functools import cache

import pytest
from lxml import etree

from marina.analysis import configuring, planning, soundness
from marina.analysis.drawing import draw_net
from marina.analysis.partitions import find_partitions
from marina.cli.case_data.arguments import parse_object
from marina.cli.case_data.rows import Layout, read_rows
from marina.cli.stepping.steps import StepInterpreter
from marina.core.datatypes import (
    check_value,
    json_schema,
    sample_document,
    to_json,
    values_from_json,
)
from marina.core.documents import join_values
from marina.core.expressions import evaluate, evaluate_each, holds, number, reads
from marina.core.model import Query
from marina.core.reader import check_file
from marina.core.refusals import Cause, Refusal
from marina.core.simulation.local_case import LocalCase
from marina.core.step_context import StepContext
from marina.web.json_encoding import encode
from marina_router.services.resourcing.imports import read_people
from testbed.corpus import ROOT
from testbed.models import load, model, net
from tests.datatypes.kinds import KINDS, SCHEMA
from tests.fuzzing.mutations import as_bytes, damage_xml, damaged_text, damaged_value
from tests.rest.api import THOROUGH

EXAMPLES = [path.read_bytes() for path in sorted((ROOT / "examples").glob("*.yawl"))]
PERMIT = (ROOT / "examples/permit.yawl").read_bytes()
VARIABLES = {f"v{at}": kind for at, (kind, *_) in enumerate(KINDS)}
EVERY_TYPE = model(net("Net", "start > A > end", inputs=VARIABLES), schema=SCHEMA)
NOW = 1_900_000_000_000
QUERIES = [
    "<a>{/N/x/text()}</a>",
    "<a b='{/N/x}'>x &amp; {{ {number(/N/x) * 2.5 div 3 mod 2} </a>",
    "/N/x/text() = '12' and not(/N/y/z[2] > 1e3) or count(/N/y/*) >= -1",
    'if (boolean(/N/x)) then concat("a""b", string(/N/x), 1.50) else ()',
    "for $e in /N/y/* return <item>{$e/node()}</item> (: a comment :)",
    "sum(/N/y/z) idiv 2 + string-length(/N/x) - xs:integer(/N/x)",
]
VALUES = {"x": "<x>12</x>", "y": "<y><z>1</z><z>2.5</z></y>"}
PEOPLE = 'Staff\nlogin;name;roles;administrator\nada;"Ada; L";Inspector, Manager;yes\nbo;Bo;;no\n'
EXPORT = """<orgdata><participants><participant id="PA-1"><userid>ada</userid>
<firstname>Ada</firstname><lastname>L</lastname><password>Se4tMaQCi9gr0Q2usp7P56Sk5vM=</password>
<isAdministrator>false</isAdministrator><roles><role>RO-2</role></roles><privileges>0000001</privileges>
<positions><position>PO-1</position></positions></participant></participants>
<roles><role id="RO-1"><name>Staff</name></role>
<role id="RO-2"><name>Clerk</name><belongsToID>RO-1</belongsToID></role></roles>
<positions><position id="PO-1"><title>Head</title><orggroupid>OG-1</orggroupid>
</position></positions>
<orggroups><orggroup id="OG-1"><groupName>Desk</groupName></orggroup></orggroups></orgdata>"""


@cache
def loaded(document):
    return check_file(document)[1][0]


def damaged_document(document, chance, within="."):
    root = etree.fromstring(document)
    for _ in range(chance.randint(1, 2)):
        damage_xml(root.find(within), chance)
    return etree.tostring(root)


def use(document):
    spec = check_file(document)[1][0]
    variables = spec.root.variables
    json_schema(spec, variables)
    for name in spec.nets:
        etree.fromstring(draw_net(spec, name))
    soundness.check(spec, 1)
    find_partitions(spec, 4)
    with contextlib.suppress(Refusal):
        etree.fromstring(planning.gantt(planning.plan(spec, 2, None)))
    with contextlib.suppress(Refusal):
        configuring.configure(document, {})
    to_json(spec, variables, sample_document(spec, variables, "data"))
    steps = StepInterpreter(LocalCase(spec, StepContext(NOW)), 0, True, None)
    steps.case.launch(steps.sample_data(spec.root.inputs, {}))
    steps.go_to_end()


def models(chance):
    use(damaged_document(chance.choice(EXAMPLES), chance, chance.choice([".", "{*}specification"])))


def schemas(chance):
    use(damaged_document(EVERY_TYPE.encode(), chance, ".//{*}schema"))


def model_bytes(chance):
    cut = chance.randrange(chance.choice([60, len(PERMIT)]))
    check_file(PERMIT[:cut] + chance.randbytes(chance.randrange(2)) + PERMIT[cut + 1 :])


def queries(chance):
    text = damaged_text(chance.choice(QUERIES), chance).encode(errors="ignore").decode()
    query = Query("".join(filter(str.isprintable, text)))  # a query comes out of XML
    reads(query, "N")
    chance.choice([evaluate, evaluate_each, holds, number])(query, "N", VALUES, StepContext(NOW))


def _convert(data):
    spec = loaded(EVERY_TYPE)
    variables = spec.root.inputs
    values = values_from_json(spec, variables, data)
    for name, value in values.items():
        check_value(spec, variables[name], value, StepContext(NOW))
    encode(to_json(spec, variables, join_values("Net", values)))


def _sound_json(chance):
    at = chance.randrange(len(KINDS))
    return encode({f"v{at}": KINDS[at][3]}).decode()


def json_data(chance):
    text = json.dumps(damaged_value(json.loads(_sound_json(chance)), chance))
    _convert(parse_object(text))


def json_text(chance):
    _convert(parse_object(damaged_text(_sound_json(chance), chance)))


def xml_data(chance):
    at, spec = chance.randrange(len(KINDS)), loaded(EVERY_TYPE)
    _, attributes, content, _ = KINDS[at]
    value = f"<v{at}{attributes}>{content}</v{at}>"
    document = damaged_document(f"<Net>{value}<v0/><v0/></Net>", chance).replace(b"<v0/>", b"")
    data = to_json(spec, spec.root.inputs, document.decode())
    encode(data)
    _convert(data)


def launch_rows(chance):
    inputs = {"n": "long", "d": "double", "at": "dateTime", "who": "Owner", "bill": "Bill"}
    spec = load(net("Net", "start > A > end", inputs=inputs), schema=SCHEMA)
    table = (
        "reference;n;d;at;who.@id;who.name;who.born;who.share;bill.line[1].what;bill.line[1].price\n"
        'r1;1 250;1,5E+3;31/12/2030 2:30 PM;7;"A; B";3 May 2030;40;x;12,50\n'
    )
    _, faults = read_rows(as_bytes(damaged_text(table, chance)), spec, Layout())
    if faults:
        raise Refusal(Cause.INVALID, faults[0].message)


def costs(chance):
    table = "task,cost,cores,overhead,admin,instances,to\nCheck,2.5,4,0.1,0.1,,\nApprove,3,,,,,\n"
    rows = [{"task": "Check", "cost": 2.5, "cores": 4, "admin": 1}, {"task": "Approve", "cost": 3}]
    text = chance.choice([damaged_text(table, chance), json.dumps(damaged_value(rows, chance))])
    hello = loaded((ROOT / "examples/hello.yawl").read_bytes())
    etree.fromstring(planning.gantt(planning.plan(hello, 4, planning.read_costs(as_bytes(text)))))


def choices(chance):
    options = configuring.options_of(configuring.read_reference(PERMIT))
    sound = {
        one.key: {"join": {p.name: "allowed" for p in one.join}}
        | {"split": {p.name: "allowed" for p in one.split}}
        for one in options
    }
    text = json.dumps(damaged_value(sound, chance))
    check_file(configuring.configure(PERMIT, configuring.read_choices(text.encode())))


def people(chance):
    files = [as_bytes(damaged_text(PEOPLE, chance)), damaged_document(EXPORT, chance)]
    read_people(chance.choice(files))


TRIALS = {
    models: 60,
    schemas: 30,
    model_bytes: 60,
    queries: 300,
    json_data: 300,
    json_text: 300,
    xml_data: 300,
    launch_rows: 100,
    costs: 200,
    choices: 30,
    people: 200,
}


@pytest.mark.parametrize("trial", TRIALS)
def test_a_damaged_file_either_works_or_is_refused(trial):
    rounds, refused = TRIALS[trial] * (30 if THOROUGH else 1), 0
    for seed in range(rounds):
        try:
            trial(random.Random(seed))
        except Refusal as refusal:
            assert refusal.message.encode()
            refused += 1
    assert 0 < refused < rounds
