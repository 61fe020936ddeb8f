import random
from collections import Counter

import pytest
from lxml import etree

from marina.core.calendars import Calendar
from marina.core.documents import join_values
from marina.core.expressions import evaluate, evaluate_each, holds, reads, saxon, syntax_error
from marina.core.model import Query
from marina.core.reader import read_specifications
from marina.core.refusals import Refusal
from marina.core.step_context import StepContext
from testbed.corpus import YAWL, needs_shared
from tests.expressions import random_queries


class Offloaded(Exception):
    pass


def no_saxon(*_):
    raise Offloaded


def canonical(xml):
    return etree.tostring(etree.fromstring(f"<all>{xml}</all>"), method="c14n")


def by_saxon(text, form, document, now):
    try:
        result = saxon.run(text, form, document, now)
    except Refusal as refusal:
        return refusal.message
    if form == "each":
        return [canonical(item) for item in result.split(saxon.SEPARATOR)[:-1]]
    return canonical(result) if form == "xml" else result == "true"


def compiled(query, form, values, now):
    context = StepContext(now, no_saxon)
    if form == "each":
        return [canonical(item) for item in evaluate_each(query, "N", values, context)]
    if form == "xml":
        return canonical(evaluate(query, "N", values, context))
    return holds(query, "N", values, context)


@pytest.mark.parametrize("seed", range(4))
def test_a_compiled_query_gives_what_saxon_gives_or_declines(seed):
    chance, tally = random.Random(seed), Counter()
    for _ in range(400):
        query = Query(random_queries.expression(chance))
        if syntax_error(query.text):  # no upload gets past this
            continue
        form = chance.choice(["xml", "xml", "each", "truth"])
        for _ in range(8):
            values = random_queries.values(chance)
            document = join_values("N", values)
            now = chance.randrange(2**32) * chance.choice([1, 10, 1000])
            try:
                ours = compiled(query, form, chance.choice([values] * 3 + [document]), now)
            except Offloaded:
                tally["declined"] += 1
                continue
            tally["compared"] += 1
            assert ours == by_saxon(query.text, form, document, now), (query.text, form, document)
    assert tally["compared"] > 1000 and tally["declined"] > 100


WAYS_IN = [
    *["/N/a", "/N/b/x", "/N/c/*", "N/a", "*/b", "*", ".", "/", "//x", "/N//y", "/*", "/N/*", "/N"],
    *["/N/a/..", "/N/a/../b", "root(/N/a)", "/N/a/root()", "/N/a/following-sibling::*", "string()"],
    *["data()", "node()", "element()", "element(*)", "*:N", "/N/*:b", "/N/(a|b)", "/N/a[1]", "1"],
    *["/N/node()", "/N / b", "/N/a[/N/b]", "/N/a/ancestor::N", "/N[a]/b", "(/N)/b", "(: c :) *"],
    *["/N/element()", "/N/Q{}b", "normalize-space()", "string#0()", "Q{}N", "/N/a/x[1]/text()"],
]
FRAMES = [
    *["{}", "<r>{{{}}}</r>", "upper-case(string-join(({}), '-'))", "count({}) * 2", "(1, {})[2]"],
    *["for $v at $i in {} return $v", "let $v := 1 return {}", "if (1 eq 1) then {} else ()"],
    *["({}) ! string(.)", "2 * count({})", "(/N/a | {})", "for $v in 1 to 1 return({})"],
]


def test_a_query_gives_the_same_on_just_the_variables_that_it_is_said_to_read():
    chance, narrowed = random.Random(1), 0
    for text in (frame.format(way) for frame in FRAMES for way in WAYS_IN):
        read = reads(Query(text), "N")
        if read is not None:
            narrowed += 1
            values = {
                name: f"<{name}><x>{name}</x><y>{chance.random()}</y></{name}>" for name in "abc"
            }
            some = {name: xml for name, xml in values.items() if name in read}
            results = [by_saxon(text, "xml", join_values("N", v), 0) for v in (values, some)]
            assert results[0] == results[1], text
    assert narrowed > 60


@needs_shared
def test_nearly_all_real_mappings_need_no_saxon():
    tally = Counter()
    for file in (YAWL / "specs").glob("*/*"):
        if file.parent.name in ("samples", "tutorials", "apromore"):
            for net in read_specifications(file.read_bytes())[0].nets.values():
                for task in net.tasks.values():
                    for mapping in task.input_mappings + task.output_mappings:
                        try:
                            evaluate(mapping.query, net.id, {}, StepContext(0, no_saxon))
                            tally["compiled"] += 1
                        except Offloaded:
                            tally["saxon"] += 1
    assert tally["compiled"] > 0.9 * tally.total()


@pytest.mark.parametrize(
    ("zone", "day", "moment"),
    [
        ("UTC", "2027-01-04Z", "2027-01-04T00:00:00Z"),
        ("Asia/Kolkata", "2027-01-04", "2027-01-04T05:30:00+05:30"),
        ("America/New_York", "2027-01-03", "2027-01-03T19:00:00-05:00"),
    ],
)
def test_the_clock_follows_the_calendar(zone, day, moment):
    context = StepContext(1_799_020_800_000, calendar=Calendar(zone))
    for call, expected in (("current-date()", day), ("current-dateTime()", moment)):
        for text in (call, f"{call} ! ."):  # compiled, and by Saxon
            assert evaluate(Query(f"<a>{{{text}}}</a>"), "N", {}, context) == f"<a>{expected}</a>"
    assert holds(Query(f"current-date() = xs:date('{day[:10]}')"), "N", {}, context)
    local = f"adjust-dateTime-to-timezone(xs:dateTime('{moment[:19]}'), implicit-timezone())"
    assert holds(Query(f"current-dateTime() = {local}"), "N", {}, context)
