import pickle
import re
import subprocess
import sys

import pytest
from lxml import etree

from marina.core.datatypes import check_value
from marina.core.model import Gate
from marina.core.reader import check_specifications, read_specifications, specification_text
from marina.core.step_context import StepContext
from testbed.corpus import ROOT, YAWL, needs_shared
from testbed.models import instances, list_type, load, model, net, offer, task, timer, var
from testbed.random_nets import random_model

EXAMPLES = sorted((ROOT / "examples").glob("*.yawl"))
ACCENTED = model(net("Net", "start > Prüfen > end", task("Prüfen", name="Größe prüfen")))


def test_flows_between_tasks_hide_conditions_and_are_sorted_by_ordering():
    root = load(
        net(
            "Net",
            "start > A > C, wait, B; wait > D; B, C, D > E > end",
            task("A", when={"B": "1 = 1", "wait": "2 = 2"}),
            task("E", join="or", cancels="B wait A>C"),
        )
    ).root
    first, last = root.tasks["A"], root.tasks["E"]
    assert [(f.condition, f.default) for f in first.flows] == [
        ("c{A_B}", False),
        ("wait", False),
        ("c{A_C}", True),
    ]
    assert (first.split, last.join) == (Gate.XOR, Gate.OR)
    assert (last.cancels_tasks, last.cancels_conditions) == (("B",), ("wait", "c{A_C}"))
    hidden = root.conditions["c{A_B}"]
    assert (hidden.implicit, hidden.producers, hidden.consumers) == (True, ("A",), ("B",))


def test_two_hidden_conditions_never_share_a_name():
    root = load("start > S > A_B, A; A_B > C; A > B_C; C, B_C > end").root
    assert root.tasks["C"].inputs != root.tasks["B_C"].inputs


def test_instances_timers_and_resourcing_are_read():
    vote = task(
        "Vote",
        instances=instances("people", into="votes", minimum=2, dynamic=True),
        timer=timer("PT5M", trigger="OnExecuting", workdays=True),
        resourcing=offer(
            "Clerk",
            variables={"boss": "participant"},
            constraints={"SeparationOfDuties": {"familiarTask": "A"}},
            allocator="RandomChoice",
            privileges=["canSkip"],
        ),
    )
    variables = {"people": "List", "votes": "List"}
    spec = load(net("Net", "start > Vote > end", vote, locals=variables), schema=list_type())
    read = spec.root.tasks["Vote"]
    many, who = read.instances, read.resourcing
    assert (many.minimum.text, many.dynamic, many.result_variable) == ("2", True, "votes")
    assert (read.timer.duration, read.timer.trigger) == ("PT5M", "OnExecuting")
    assert (who.roles, who.participant_variables) == (("Clerk",), ("boss",))
    assert who.constraints[0].parameters == {"familiarTask": "A"}
    assert (who.allocator.name, who.privileges["canSkip"].everyone) == ("RandomChoice", True)


@pytest.mark.parametrize(
    ("ticks", "interval", "duration"),
    [(2, "WEEK", "P14D"), (1050, "MSEC", "PT1.050S"), (3, "MIN", "PT3M"), (3, "MONTH", "P3M")],
)
def test_ticks_become_a_duration(ticks, interval, duration):
    written = (
        f"<timer><trigger>OnEnabled</trigger><durationparams><ticks>{ticks}</ticks>"
        f"<interval>{interval}</interval></durationparams></timer>"
    )
    spec = load(net("Net", "start > A > end", task("A", timer=written)))
    assert spec.root.tasks["A"].timer.duration == duration


@pytest.mark.parametrize(
    ("kind", "written", "fragment"),
    [
        ("string", "R&D < 5", "R&amp;D &lt; 5"),
        ("string", "<b>bold</b>", "&lt;b&gt;bold&lt;/b&gt;"),
        ("anyType", "<a>R&amp;D</a>", "<a>R&amp;D</a>"),
        ("anyType", "&lt;a&gt;1&lt;/a&gt;", "<a>1</a>"),
        ("anyURI", "http://x/?a=1&b=2", "http://x/?a=1&amp;b=2"),
    ],
)
def test_an_initial_value_becomes_a_well_formed_fragment(kind, written, fragment):
    spec = load(net("Net", "start > A > end", locals={"v": var(kind, written)}))
    assert spec.root.variables["v"].initial_value == fragment


def test_variables_go_by_index_or_else_as_written():
    text = model(net("Net", "start > A > end", inputs={"a": "long", "b": "long"}))
    assert list(load(text.replace("<index>0<", "<index>10<")).root.inputs) == ["b", "a"]
    old = re.sub(r"<index>\d</index>", "", text).replace('version="4.0"', 'version="2.0"')
    assert list(load(old).root.inputs) == ["a", "b"]


def test_a_mapping_to_no_parameter_is_dropped_with_a_warning():
    spec = load(net("Net", "start > A > end", task("A", starting={"ghost": "<ghost/>"})))
    assert spec.root.tasks["A"].input_mappings == ()
    assert 'maps to "ghost"' in spec.warnings[0]


def declared(encoding):
    return ACCENTED.replace("UTF-8", encoding).encode(encoding)


SAVED = {
    "byte-order mark": ACCENTED.encode("utf-8-sig"),
    "utf-16": declared("UTF-16"),
    "utf-16 big-endian": b"\xfe\xff" + ACCENTED.replace("UTF-8", "UTF-16").encode("utf-16-be"),
    "utf-16 without a mark": ACCENTED.replace("UTF-8", "UTF-16").encode("utf-16-be"),
    "utf-32": declared("UTF-32"),
    "utf-16 declared as utf-8": ACCENTED.encode("utf-16"),
    "utf-16 undeclared": ACCENTED.partition("?>")[2].encode("utf-16"),
    "byte-order mark over latin-1": ACCENTED.replace("UTF-8", "ISO-8859-1").encode("utf-8-sig"),
    "latin-1": declared("ISO-8859-1"),
    "windows-1252": declared("windows-1252"),
    "decoded already": "\ufeff" + ACCENTED.replace("UTF-8", "ISO-8859-1"),
    "crlf": ACCENTED.replace("\n", "\r\n").encode(),
    "comments and cdata": ACCENTED.replace("Größe p", "<![CDATA[Größe]]> <!-- a -->p"),
    "prefixes": re.sub(r"<(/?)(?!xs:)(?=\w)", r"<\1y:", ACCENTED)
    .replace("xmlns=", "xmlns:y=")
    .replace("xsi", "i")
    .replace('type="', 'type="y:'),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(way):
    stored = specification_text(SAVED[way])
    assert stored.startswith('<?xml version="1.0" encoding="UTF-8"?>')
    for document in SAVED[way], stored, stored.encode():
        read = read_specifications(document)[0].root.tasks["Prüfen"]
        assert (read.name, read.line) == ("Größe prüfen", 9)


@pytest.mark.parametrize(
    ("language", "x"),
    [("en", "1,024.5"), ("de", "1.024,5"), ("fr", "1\u202f024,500"), ("en", "1024,5")],
)
def test_the_layout_is_read_in_the_editors_locale(language, x):
    layout = (
        f'<layout><locale language="{language}"/><specification id="renamed"><net id="Net">'
        f'<container id="A"><vertex><attributes><bounds x="{x}" y="4" w="32" h="32"/></attributes>'
        '</vertex><decorator type="OR_split"><position>11</position></decorator></container>'
        "</net></specification></layout>"
    )
    placement = load("start > A > end", layout=layout).root.layout.placements["A"]
    assert (placement.centre, placement.split_side) == ((1040.5, 20), "south")
    assert load("start > A > end", layout=layout.replace(x, "NaN")).root.layout is None


def test_the_permit_example_is_a_configurable_model():
    spec = read_specifications((ROOT / "examples/permit.yawl").read_bytes())[0]
    configuration = spec.root.tasks["Decide"].configuration
    assert [port.elements for port in configuration.join] == [("Assess", "Payment")]
    assert [(p.elements, p.value) for p in configuration.split] == [
        (("Issue",), "activated"),
        (("Refuse",), "activated"),
    ]


def test_a_configuration_is_read_as_its_schema_version_spells_it():
    old = (
        '<configuration><join value="hidden"><port><flowSource id="start"/></port></join><nofi>'
        "<minIncrease>1</minIncrease><maxDecrease>2</maxDecrease><thresIncrease>1</thresIncrease>"
        "<creationMode>restict</creationMode></nofi></configuration>"
    )
    text = model(net("Net", "start > A > end", task("A", xml=old))).replace('"4.0"', '"2.1"')
    read = load(text).root.tasks["A"].configuration
    assert (read.join[0].value, read.instances.restrict_to_static) == ("hidden", True)


def test_a_specification_still_pickles_after_use():
    spec = load(net("Net", "start > A > end", inputs={"d": "YDocumentType"}))
    check_value(spec, spec.root.inputs["d"], "<d><name/></d>", StepContext(0))
    copy = pickle.loads(pickle.dumps(spec))
    assert (copy.root is copy.nets["Net"], copy.cache) == (True, {})


def test_a_net_of_ten_thousand_tasks_loads():
    names = [f"T{number}" for number in range(10_000)]
    flows = " > ".join(["start", *names, "end"])
    spec = load(net("Net", flows, *(task(name, empty=True) for name in names)))
    assert len(spec.root.conditions) == 10_001


def test_reading_does_not_import_saxon():
    script = (
        "import sys; from testbed.models import load; load('start > A > end'); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    assert "marina.core.reader" in modules
    assert "saxonche" not in modules


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_an_example_loads_without_warnings(path):
    assert check_specifications(path.read_bytes())[0].warnings == ()


@needs_shared
def test_examples_and_random_models_fit_yawls_own_schema():
    schema = etree.XMLSchema(file=str(YAWL / "schema/YAWL_Schema4.0.xsd"))
    made = [random_model(seed, sound=seed % 2).encode() for seed in range(20)]
    for document in *made, *(path.read_bytes() for path in EXAMPLES):
        schema.assertValid(etree.fromstring(document))


@needs_shared
def test_every_file_that_yawl_accepts_loads():
    paths = [path for path in YAWL.glob("specs/*/*.yawl") if path.parent.name != "refused"]
    assert len(paths) > 200
    for path in paths:
        assert check_specifications(path.read_bytes())[0].root.tasks, path
