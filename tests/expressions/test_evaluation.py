import pickle

import pytest

from marina.core.expressions import evaluate, evaluate_each, holds, number, reads, syntax_error
from marina.core.limits import INSTANCES_PER_TASK
from marina.core.model import Query
from marina.core.refusals import Cause, Refusal
from marina.core.step_context import StepContext

VALUES = {
    "n": "<n>9</n>",
    "no": "<no>false</no>",
    "blank": "<blank/>",
    "größe": "<größe>Tom &amp; 😀</größe>",
    "list": "<list>\n <item>b</item>\n <item>a</item>\n</list>",
}
NOW = 1_709_251_199_250  # the last second of 29 February 2024


class Counting:
    def __init__(self):
        self.calls = []

    def __call__(self, function, *args):
        self.calls.append(args)
        return function(*args)


def ask(function, text, values=VALUES, offload=None):
    return function(Query(text, 12), "N", values, StepContext(NOW, offload or Counting()))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<a>{/N/größe/text()}</a>", "<a>Tom &amp; 😀</a>"),
        ("<a>{/N/blank/text()}</a>", "<a/>"),
        ("<a>{/N/missing/*}</a>", "<a/>"),
        ("<a> {/N/list/*} </a>", "<a><item>b</item><item>a</item></a>"),
        ("<a>{/N/list/node()}</a>", "<a>\n <item>b</item>\n <item>a</item>\n</a>"),
        ("<a>P{/N/n + 1}D</a>", "<a>P10D</a>"),
        ("<a>{1, 'b', count(/N/list/item)}</a>", "<a>1 b 2</a>"),
        ("<a>{current-dateTime()}</a>", "<a>2024-02-29T23:59:59.25Z</a>"),
    ],
)
def test_common_mappings_need_no_saxon(text, expected):
    offload = Counting()
    assert ask(evaluate, text, offload=offload) == expected
    assert not offload.calls


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<a>{upper-case(/N/größe)}</a>", "<a>TOM &amp; 😀</a>"),
        ("<a>{/N/n * 1000000}</a>", "<a>9.0E6</a>"),
        ("<a>{/N/list/item[9]}</a>", "<a/>"),
        ("current-date() + xs:dayTimeDuration('P1D')", "2024-03-01Z"),
        ("xs:date('2024-03-02') -fn:current-date()", "P2D"),
        ("<a>current-date(): {(current-time#0)()}</a>", "<a>current-date(): 23:59:59.25Z</a>"),
        ("declare function local:transform() { current-date() }; local:transform()", "2024-02-29Z"),
        (
            "declare variable $n := /N/n; <transform>{data($n)}</transform>",
            "<transform>9</transform>",
        ),
    ],
)
def test_saxon_does_the_rest_by_the_same_clock(text, expected):
    assert ask(evaluate, text) == expected


def test_saxon_is_sent_only_the_variables_that_the_query_reads():
    offload = Counting()
    ask(evaluate, "<a>{abs(/N/n)}</a>", offload=offload)
    assert offload.calls[0][2] == "<N><n>9</n></N>"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/N/no", True),
        ("/N/no/text() = 'true'", False),
        ("/N/no = false()", True),
        ("/N/n < 10", True),
        ("/N/n < '10'", False),
        ("/N/blank/text() != 'a'", False),
        ("matches(/N/größe, '^Tom')", True),
    ],
)
def test_a_predicate_is_its_effective_boolean_value(text, expected):
    assert ask(holds, text) is expected


@pytest.mark.parametrize("text", ["9", "/N/n", "/N/n/text()", "18 div 2", "max((/N/n, 1))"])
def test_any_query_that_gives_a_whole_number_is_a_bound(text):
    assert ask(number, text) == 9


@pytest.mark.parametrize(
    ("function", "text", "reason"),
    [
        (number, "/N/n div 2", 'whole number, but gave "4.5"'),
        (number, "/N/blank", "whole number, but gave nothing"),
        (holds, "/N/no > 1", '"false"'),
        (evaluate, "<a>{1 div 0}</a>", "division by zero"),
        (evaluate_each, "nothing()", "nothing()"),
    ],
)
def test_a_failure_names_the_query_its_line_and_the_reason(function, text, reason):
    with pytest.raises(Refusal) as refused:
        ask(function, text)
    assert all(part in refused.value.message for part in (text, "line 12", reason))
    assert (refused.value.cause, refused.value.faults[0].line) == (Cause.INVALID, 12)


@pytest.mark.parametrize("text", ["<a>{/N/x/text()}{/N/x/text()}</a>", "(/N/x[1], /N/x[1])"])
def test_a_result_past_the_data_limit_is_refused(text):
    with pytest.raises(Refusal, match="larger than") as refused:
        ask(evaluate, text, {"x": f"<x>{'é' * 1_500_000}</x>"})
    assert refused.value.cause is Cause.LIMIT


@pytest.mark.parametrize(
    "content",
    [
        "<a>" * 198 + "x" + "</a>" * 198,
        "&amp;" * 110_000,
        f"<{'a' * 1100}/>",
        "<a" + "".join(f' a{number}="1"' for number in range(210)) + "/>",
    ],
    ids=["deep", "escaped", "long name", "attributes"],
)
def test_saxon_takes_any_data_that_is_within_the_limits(content):
    assert ask(evaluate, "reverse(/N/v/node())", {"v": f"<v>{content}</v>"}) == content


def test_the_most_instances_are_split_and_joined_without_saxon():
    offload, numbers = Counting(), range(INSTANCES_PER_TASK)
    source = f"<list>{''.join(f'<item>{n:05}</item>' for n in numbers)}</list>"
    split = ask(evaluate_each, "for $e in /list/* return <v>{$e/text()}</v>", source, offload)
    assert split == [f"<v>{n:05}</v>" for n in numbers]
    joiner = "<all>{for $e in /T/v order by string($e) return $e}</all>"
    joined = ask(evaluate, joiner, f"<T>{''.join(reversed(split))}</T>", offload)
    assert joined == f"<all>{''.join(split)}</all>"
    assert not offload.calls


def test_a_compiled_query_with_too_much_to_do_moves_to_the_sandbox():
    offload, values = Counting(), {"list": f"<list>{'<i/>' * 600}</list>"}
    text = "count(for $a in /N/list/* return for $b in /N/list/* return 1)"
    assert ask(number, text, values, offload) == 360_000
    assert offload.calls


def test_a_long_compiled_query_pauses():
    pauses = []
    values = {"list": f"<list>{'<i>1</i>' * 9000}</list>"}
    context = StepContext(0, pause=lambda: pauses.append(1))
    assert number(Query("sum(/N/list/i)"), "N", values, context) == 9000
    assert len(pauses) > 5


@pytest.mark.parametrize("text", ["(" * 150 + "1" + ")" * 150, "1" + " * 1" * 300])
def test_a_deep_query_is_left_to_saxon(text):
    assert ask(number, text) == 1


@pytest.mark.parametrize(
    "text", ["", "1 +", "<a>{1}</b>", "$x", "declare function local:f() { g() }; local:f()"]
)
def test_a_broken_query_has_a_syntax_error(text, capfd):
    assert syntax_error(text)
    assert capfd.readouterr() == ("", "")


def test_checking_the_syntax_does_not_run_the_query():
    assert syntax_error("declare function local:f($n) { local:f($n + 1) }; local:f(0)") is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<a>1</a>", set()),
        ("<a>{/N/x/text()}{/Other/y}</a>", {"x"}),
        ("<a>{max((/N/x/p[1], /N/y))}</a>", {"x", "y"}),
        ("count(/N/*)", None),
        ("/N/x/../y", None),
    ],
)
def test_what_a_query_reads(text, expected):
    assert reads(Query(text), "N") == expected


def test_a_query_that_has_run_still_pickles():
    query = Query("<a>{count(/N/n)}</a>")
    evaluate(query, "N", VALUES, StepContext(0))
    assert evaluate(pickle.loads(pickle.dumps(query)), "N", VALUES, StepContext(0)) == "<a>1</a>"
