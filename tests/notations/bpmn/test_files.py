"""Files as tools save them, damaged ones, large ones, and their pictures."""

import contextlib
import re
from random import Random

import pytest
from lxml import etree

from marina.analysis.drawing import Overlay, State, draw_net
from marina.core.kernel.coverability import can_cover
from marina.core.notations.files import check_model
from marina.core.refusals import Cause, Refusal
from marina.core.views import CaseState
from testbed.bpmn import Run, definitions, element, flow, load, path, play, process, tasks
from testbed.corpus import ROOT, SHARED, needs_shared
from tests.fuzzing.mutations import damage_xml

EXAMPLE = (ROOT / "examples/expenses.bpmn").read_text(encoding="utf-8")
REFERENCE = SHARED / "bpmn/reference"
REFUSED = {"C.6.0", "C.9.0", "C.9.2"}  # compensation and event subprocesses


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + EXAMPLE.replace("\n", "\r\n").encode(),
        EXAMPLE.replace("UTF-8", "UTF-16").encode("utf-16"),
        EXAMPLE.replace("UTF-8", "windows-1252").encode("cp1252"),
        EXAMPLE.replace("?>", "?><!-- <specificationSet> -->", 1),
    ],
    ids=["Windows", "UTF-16", "code page", "comment"],
)
def test_a_file_is_the_same_however_it_was_saved(saved):
    assert check_model(saved).yawl == check_model(EXAMPLE).yawl


def test_the_picture_has_the_files_own_shapes_and_shows_added_tasks_in_them():
    (spec,) = load(EXAMPLE)
    overlay = Overlay(states={"Remind__copy": State.BUSY, "Approve": State.ENABLED})
    picture = etree.fromstring(draw_net(spec, spec.root.id, overlay))
    drawn = {one.get("data-task"): one for one in picture.iterfind(".//*[@data-task]")}
    source = etree.fromstring(EXAMPLE.encode())
    assert set(drawn) == {one.text for one in source.iter("{*}flowNodeRef")}
    assert [drawn[name].get("data-state") for name in ("Remind", "Approve")] == ["busy", "enabled"]
    assert drawn["Claim"][1].get("transform") == "translate(210 70)"
    assert {"Employee", "Manager", "Over € 100?"} <= set(picture.itertext())


def test_a_loose_arrow_that_touches_a_shape_is_joined_to_it():
    loose = EXAMPLE.replace('sourceRef="Claim" targetRef="Large"', 'sourceRef="Claim"')
    (spec,) = load(loose)
    assert Run(spec).do("Claim", purpose="Train", amount=200) == ["Approve"]
    assert any("but touches it" in note for note in spec.warnings)


def test_a_damaged_file_is_read_or_refused_and_what_is_read_runs():
    read = 0
    for seed in range(150):
        random, root = Random(seed), etree.fromstring(EXAMPLE.encode())
        for _ in range(random.randint(1, 3)):
            damage_xml(root if seed % 4 == 0 else root.find("{*}process"), random)
        with contextlib.suppress(Refusal):
            for spec in load(etree.tostring(root)):
                etree.fromstring(draw_net(spec, spec.root.id))
                play(spec, random, 20)
                read += 1
    assert read > 50


def sequence(count):
    names = [f"T{number}" for number in range(count)]
    return tasks(" ".join(names)) + path(" ".join(["start", *names, "end"]))


def test_a_thousand_tasks_in_a_row_or_side_by_side():
    assert len(load(definitions(process(sequence(1000))))[0].gateways) == 1000
    wide = (tasks(f"T{n}") + flow("fork", f"T{n}") + flow(f"T{n}", "join") for n in range(1000))
    content = tasks("fork join", "parallelGateway") + "".join(wide) + path("start fork", "join end")
    assert len(Run(load(definitions(process(content)))[0]).enabled) == 1000


@pytest.mark.parametrize(
    "content",
    [sequence(20_001), element("task", "A", "<a>" * 300 + "</a>" * 300), " " * 11_000_000],
    ids=["tasks", "depth", "bytes"],
)
def test_the_limits_hold(content):
    with pytest.raises(Refusal) as refused:
        load(definitions(process(content)))
    assert refused.value.cause is Cause.LIMIT


@needs_shared
def test_the_reference_models_run_to_their_end():
    files = sorted(REFERENCE.glob("*.bpmn"))
    assert len(files) == 21
    for file in files:
        if file.stem in REFUSED:
            with pytest.raises(Refusal, match="event subprocess"):
                load(file.read_bytes())
            continue
        for spec in load(file.read_bytes()):
            ends = {play(spec, Random(seed)) for seed in range(6)}
            # B.2.0 joins in parallel what it splits by choice.
            allowed = {CaseState.DEADLOCKED} if file.stem == "B.2.0" else set()
            assert ends - allowed == {CaseState.COMPLETED}, (file.name, spec.uri)


def behaviour(spec):
    """Which tasks can be enabled together, by name, whatever is answered.

    Only plain letters count, as one export has garbled an umlaut.
    """
    seen = set()

    def watch(case):
        names = (case.task(item).name for item in case.work())
        seen.add(frozenset(re.sub("[^a-z0-9]", "", name.lower()) for name in names))

    for seed in range(60):
        play(spec, Random(seed), 30, watch)
    return frozenset(seen)


@needs_shared
@pytest.mark.parametrize("name", ["A.2.0", "A.3.0", "A.4.0", "C.1.1"])
def test_each_tools_export_behaves_like_the_reference(name):
    expected = {behaviour(spec) for spec in load((REFERENCE / f"{name}.bpmn").read_bytes())}
    exports = sorted(SHARED.glob(f"bpmn/exports/*/{name}.bpmn"))
    assert exports
    for file in exports:
        assert {behaviour(spec) for spec in load(file.read_bytes())} == expected, file


@needs_shared
def test_two_tokens_at_one_end_need_no_long_search():
    root = etree.parse(REFERENCE / "B.2.0.bpmn").getroot()
    pool = root.find("{*}process[@id='WFP-6-1']")
    source, target = pool.find("{*}sendTask"), pool.findall("{*}task")[2]
    ends = {"sourceRef": source.get("id"), "targetRef": target.get("id")}
    etree.SubElement(pool, pool.find("{*}sequenceFlow").tag, ends)

    def bounded(function, *args):
        answer = function(*args[:-1], 2_000_000) if function is can_cover else function(*args)
        assert answer is not None
        return answer

    def bound_searches(case):
        case.context.offload = bounded

    for seed in range(6):
        play(load(etree.tostring(root))[0], Random(seed), 30, bound_searches)
