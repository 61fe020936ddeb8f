from itertools import combinations

import pytest
from lxml import etree

from marina.analysis.drawing import Overlay, State, draw_net
from marina.analysis.drawing.layout import HALF, layout_net
from marina.core.reader import read_specifications
from marina.core.refusals import Refusal
from testbed.corpus import ROOT, YAWL, needs_shared
from testbed.models import load, model, net, task
from testbed.random_nets import random_model

SHAPES = {"svg", "title", "desc", "g", "a", "rect", "circle", "path", "text"}


def drawn(spec, overlay=None, net_id=""):
    return etree.fromstring(draw_net(spec, net_id or spec.root.id, overlay))


def states(picture, kind):
    return {g.get(kind): g.get("data-state") for g in picture.iterfind(f".//*[@{kind}]")}


def test_names_stay_text_and_nothing_needs_a_style_or_script():
    markup = '<script>"&x'
    spec = load(net("Net", "start > A > B > end", task("A", name=markup)))
    overlay = Overlay(
        captions={"A": markup},
        colours={"A": "url(//elsewhere)", "B": "#abcdef"},
        links={"A": "javascript:alert(1)", "B": '/items?a=1&b="2"'},
    )
    picture = drawn(spec, overlay)
    assert {etree.QName(element).localname for element in picture.iter()} <= SHAPES
    assert not picture.xpath("//@style | //@id | //@*[contains(., 'url(')]")
    assert [text.text for text in picture.iter("{*}text")] == [markup, markup, "B"]
    assert picture.xpath("//@href") == ['/items?a=1&b="2"']
    assert picture.xpath("//*[@data-task='B']//@fill[. = '#abcdef']")


def test_a_screen_reader_is_told_the_tasks_and_their_states():
    picture = drawn(load("start > A > B > end"), Overlay(states={"A": State.BUSY}))
    assert (picture.get("role"), picture.findtext("{*}title")) == ("img", "The net Net")
    assert picture.findtext("{*}desc") == "Tasks: A (busy), B."


def test_generated_ids_are_not_shown():
    text = model(net("Net", "start > A > end"))
    text = text.replace('"start"', '"InputCondition_1"').replace('"end"', '"OutputCondition_2"')
    picture = drawn(read_specifications(text.encode())[0])
    said = [one.text for one in picture.iter("{*}title", "{*}text")]
    assert {"Start", "End"} <= set(said) and "Condition" not in "".join(said)


def test_the_path_taken_and_the_tokens_are_shown():
    spec = load(net("Net", "start > A > B, C > end", task("A", when={"B": "1"})))
    overlay = Overlay(states={"A": State.DONE, "B": State.ENABLED}, tokens={"c{A_B}": 2})
    picture = drawn(spec, overlay)
    taken = [flow for flow, state in states(picture, "data-flow").items() if state == "done"]
    assert taken == ["start A", "A B"]
    assert picture.xpath("//@data-tokens") == ["2"]


def test_a_cancellation_set_is_marked_and_explained():
    spec = load(net("Net", "start > A > B, C > end", task("B", cancels="C A>C")))
    texts = [text.text for text in drawn(spec).iter("{*}text")]
    assert "B cancels what is marked A" in texts


def test_the_editors_layout_is_kept():
    spec = read_specifications((ROOT / "examples/complaint.yawl").read_bytes())[0]
    nodes = layout_net(spec.root).nodes
    assert nodes["Object"].centre.real == nodes["waiting"].centre.real


@pytest.mark.parametrize("seed", range(20))
def test_an_automatic_layout_keeps_elements_apart_and_flows_clear_of_them(seed):
    for each in load(random_model(seed, sound=seed % 2, size=16)).nets.values():
        plan = layout_net(each)
        centres = [node.centre for node in plan.nodes.values()]
        assert all(abs(one - other) > 4 * HALF for one, other in combinations(centres, 2))
        for line in plan.lines:
            others = [n for name, n in plan.nodes.items() if name not in (line.source, line.target)]
            assert all(abs(point - n.centre) > HALF for point in line.points for n in others)


def test_a_net_longer_than_the_stack_is_deep_draws():
    names = [f"T{number}" for number in range(1200)]
    spec = load(" > ".join(["start", *names, "end"]) + "; T1199 > T0; T5 > T5")
    assert len(states(drawn(spec), "data-flow")) == 1203


def test_an_unknown_net_is_refused():
    with pytest.raises(Refusal, match="no net named"):
        draw_net(load("start > A > end"), "Other")


@needs_shared
def test_every_recorded_net_draws_with_all_its_tasks():
    for path in YAWL.glob("specs/*/*.yawl"):
        if path.parent.name != "refused":
            spec = read_specifications(path.read_bytes())[0]
            for each in spec.nets.values():
                assert states(drawn(spec, net_id=each.id), "data-task").keys() == each.tasks.keys()
