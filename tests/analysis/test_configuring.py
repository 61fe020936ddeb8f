import random
from collections import Counter

import pytest
from lxml import etree

from marina.analysis.configuring import configure, options_of, read_choices, read_reference
from marina.core.reader import check_specifications
from marina.core.refusals import Refusal
from testbed.corpus import ROOT, YAWL, needs_shared
from testbed.models import instances, list_type, load, model, net, offer, task, timer
from testbed.random_nets import random_model
from tests.kernel.driver import Driver

PERMIT = (ROOT / "examples" / "permit.yawl").read_bytes()
OPEN = "<configuration/>"
NO_HERITAGE = {"Heritage": {"join": {"Check": "blocked"}}}
NO_FEE = {"Invoice": {"join": {"Register": "hidden"}}, "Payment": {"join": {"Invoice": "hidden"}}}


def configured(document, choices):
    text = configure(document, read_choices(choices))
    assert "onfiguration" not in text
    return check_specifications(text)[0]


def refused(document, choices):
    with pytest.raises(Refusal) as caught:
        configure(document, read_choices(choices))
    return caught.value.message


def test_a_blocked_branch_is_gone_with_its_decomposition():
    spec = configured(PERMIT, NO_HERITAGE)
    assert "Heritage" not in spec.root.tasks.keys() | spec.gateways.keys()
    assert (len(spec.root.tasks["Assess"].inputs), spec.warnings) == (2, ())


def test_a_hidden_task_is_passed_without_a_work_item():
    spec = configured(PERMIT, NO_FEE)
    assert [spec.root.tasks[name].decomposition for name in ("Invoice", "Payment")] == ["", ""]


def test_a_block_that_leaves_a_case_no_way_on_is_refused_with_the_reason():
    message = refused(PERMIT, {"Payment": {"join": {"Invoice": "blocked"}}})
    assert 'would deadlock after "' in message and "hide it" in message


def test_blocking_a_cancellation_that_the_model_needs_is_refused():
    first = task("First", cancels="Second Fork>Second", xml=OPEN)
    second = task("Second", cancels="First Fork>First")
    race = model(net("Net", "start > Fork > First, Second > end", first, second))
    assert configured(race, {}).root.tasks["First"].cancels_tasks == ("Second",)
    assert 'work left at "Second"' in refused(race, {"First": {"cancellation": "blocked"}})


def test_blocking_the_default_flow_makes_another_the_default():
    pick = task("Pick", when={"A": "false()", "B": "false()"}, xml=OPEN)
    text = model(net("Net", "start > Pick > A, B, C > end", pick))
    case = Driver(configured(text, {"Pick": {"split": {"C": "blocked"}}})).launch()
    assert case.complete("Pick").enabled() == ["B"]


@pytest.mark.parametrize(
    ("wanted", "taken"), [("", "AB"), ("a", "AB"), ("b", "B"), ("c", "C"), ("ac", "ABC")]
)
def test_an_or_split_takes_the_smallest_allowed_port_that_has_what_the_data_asks(wanted, taken):
    when = {name: f"contains(/Net/wanted, '{name.lower()}')" for name in "ABC"}
    ports = "".join(
        f'<port value="blocked">{"".join(f"<flowDestination id={n!r}/>" for n in port)}</port>'
        for port in ("A", "AC")
    )
    xml = f"<configuration><split>{ports}</split></configuration>"
    pick = task("Pick", split="or", when=when, default="A", xml=xml)
    flows, variables = "start > Pick > A, B, C > Join > end", {"wanted": f"string=-{wanted}"}
    text = model(net("Net", flows, pick, task("Join", join="or"), locals=variables))
    assert Driver(configured(text, {})).launch().complete("Pick").enabled() == list(taken)


@pytest.mark.parametrize(("way", "next_tasks"), [("Quick", ["X", "Y"]), ("Slow", ["Review"])])
def test_a_task_can_be_hidden_for_one_way_in_only(way, next_tasks):
    flows = "start > Quick, Slow > Review > X, Y > Join > end"
    text = model(net("Net", flows, task("Review", xml=OPEN), task("Join", join="and")))
    case = Driver(configured(text, {"Review": {"join": {"Quick": "hidden"}}})).launch()
    assert case.complete(way).enabled() == next_tasks
    while case.enabled():
        case.complete(case.enabled()[0])
    assert case.case.state == "completed"


def test_instances_can_only_be_tightened():
    many = instances("items", minimum=2, maximum=9, threshold=4, dynamic=True)
    root = net(
        "Net", "start > T > end", task("T", instances=many, xml=OPEN), locals={"items": "List"}
    )
    text = model(root, schema=list_type())
    tight = {"minimum": 3, "maximum": 6, "threshold": 5, "static": True}
    made = configured(text, {"T": {"instances": tight}}).root.tasks["T"].instances
    assert (made.minimum.text, made.maximum.text, made.threshold.text) == ("3", "6", "5")
    assert not made.dynamic
    assert "at most 9, not 10" in refused(text, {"T": {"instances": {"maximum": 10}}})
    assert "at least 4, not 3" in refused(text, {"T": {"instances": {"threshold": 3}}})
    assert "at least 7" in refused(text, {"T": {"instances": {"minimum": 7, "maximum": 6}}})


def test_what_depends_on_a_hidden_task_is_put_right_or_refused():
    hide, same = {"A": {"join": {"start": "hidden"}}}, offer("Clerk", familiar="A")
    text = model(net("Net", "start > A > B > end", task("A", xml=OPEN), task("B", resourcing=same)))
    assert not configured(text, hide).root.tasks["B"].resourcing.familiar_task
    timed, asks = (
        task("A", timer=timer("P1D"), xml=OPEN),
        task("B", when={"C": "timer(A)='expired'"}),
    )
    assert "by the timer" in refused(
        model(net("Net", "start > A > B > C, D > end", timed, asks)), hide
    )


@pytest.mark.parametrize(
    ("choices", "words"),
    [
        ({"Register": {}}, "no configurable task 'Register'"),
        ({"Check": {"join": {"Nobody": "blocked"}}}, "Choose from: Register"),
        ({"Check": {"split": {"Zoning": "hidden"}}}, "those of a join also hidden"),
        ({"Check": {"cancellation": "blocked"}}, "cancels nothing"),
        ({"Check": {"instances": {"minimum": 2}}}, "does not have multiple instances"),
        (b"[1]", "must be an object"),
        (b"{", "not JSON"),
        (b'{"A": {"cancellation": "blocked"}, "A": {}}', "more than once"),
    ],
)
def test_a_wrong_choice_is_named(choices, words):
    assert words in refused(PERMIT, choices)


def random_variants(count):
    for seed in range(count):
        chance = random.Random(seed)
        text = random_model(seed, size=10)
        for gate in ("and", "xor", "or"):
            text = text.replace(f'<split code="{gate}"/>', f'<split code="{gate}"/>{OPEN}')
        choices = {}
        for one in chance.sample(options_of(read_reference(text)), 3):
            side = chance.choice(["join", "join", "split"])
            setting = (
                chance.choice(["blocked", "hidden", "hidden"]) if side == "join" else "blocked"
            )
            if side == "join" or len(one.split) > 1:
                choices[one.key] = {side: {chance.choice(getattr(one, side)).name: setting}}
        try:
            yield configure(text, read_choices(choices))
        except Refusal as refusal:
            assert any(why in refusal.message for why in ("stuck", "deadlock", "could", "can "))
            yield None


def test_random_choices_give_a_model_that_loads_or_a_reason_from_its_behaviour():
    outcomes = Counter(bool(text and load(text)) for text in random_variants(80))
    assert min(outcomes[True], outcomes[False]) > 15


@needs_shared
def test_the_result_is_valid_by_yawl_s_own_schema():
    schema = etree.XMLSchema(etree.parse(next((YAWL / "schema").glob("*4.0*.xsd"))))
    variants = [configure(PERMIT, read_choices(one), "2.5") for one in (NO_FEE, NO_HERITAGE)]
    for text in filter(None, [*variants, *random_variants(30)]):
        schema.assertValid(etree.fromstring(text.encode()))
