"""What each part of the text notation does in a running case."""

import json

import pytest

from marina.core import commands
from marina.core.automation.http import request_of
from marina.core.datatypes import from_json, to_json
from marina.core.documents import parse
from marina.core.notations.files import as_text, check_model
from marina.core.notations.text import task_lines
from testbed.corpus import ROOT
from tests.kernel.driver import DAY, Driver


def spec_of(text):
    """By way of YAWL and text again, so that every test here also tries the conversion."""
    converted = as_text(check_model(check_model(f"model: m\n{text}").yawl))
    return check_model(converted).specifications[0]


def launched(text, **data):
    case = Driver(spec_of(text))
    case.do(commands.Launch(from_json(case.spec, case.spec.root.inputs, "M", data)))
    return case


def data_of(case):
    return to_json(case.spec, case.spec.root.variables, case.view().data)


def test_tasks_follow_each_other_and_a_name_with_spaces_gives_the_id():
    case = launched("tasks:\n  Look at it:\n  Decide:\n")
    assert case.spec.find_task("Look_at_it").name == "Look at it"
    assert case.complete("Look_at_it").enabled() == ["Decide"]
    assert case.complete("Decide").case.state == "completed"


BRANCHES = """
input: {cost: decimal}
tasks:
  A:
    %s
  B: {next: D}
  C:
  D: {join: %s}
"""


@pytest.mark.parametrize(
    ("split", "join", "cost", "enabled", "after_first"),
    [
        ("next: [B, C]", "all", 0, "BC", "C"),
        ("next: [B, C]", "any", 0, "BC", "CD"),
        ("next: {B: cost > 5, C: otherwise}", "any", 6, "B", "D"),
        ("next: {C: otherwise, B: cost > 5}", "any", 5, "C", "D"),
        ("choose: every\n    next: {B: cost > 5, C: always}", "started", 6, "BC", "C"),
        ("choose: every\n    next: {B: cost > 5, C: otherwise}", "started", 6, "B", "D"),
        (
            "choose: every\n    next: {B: cost > 5, C: cost > 7 or otherwise}",
            "started",
            1,
            "C",
            "D",
        ),
    ],
)
def test_splits_and_joins(split, join, cost, enabled, after_first):
    case = launched(BRANCHES % (split, join), cost=cost).complete("A")
    assert "".join(case.enabled()) == enabled
    assert "".join(case.complete(enabled[0]).enabled()) == after_first


DATA = """
types:
  Line: {what: text, price: decimal}
  Order: {who: text, note: optional text, line: list of Line}
input: {order: Order, cost: decimal, n: integer, ok: boolean, day: date, tags: list of text}
variables: {unset: decimal, blank: text, %s}
"""
GIVEN = {
    "order": {
        "who": "O'Neil & Zoë",
        "line": [{"what": "a", "price": 0.1}, {"what": "b", "price": 0.2}],
    },
    "cost": 2_000_000,
    "n": 7,
    "ok": False,
    "day": "2027-01-31",
    "tags": {"item": ["x", "y"]},
}


@pytest.mark.parametrize(
    ("expression", "holds"),
    [
        ("cost > 1000 and n <= 7", True),
        ("n > 10", False),
        ("n < cost", True),
        ("ok", False),
        ("not ok", True),
        ("ok = false", True),
        ("ok or n == 7 and cost < 0", False),
        ("(ok or n = 7) and not (cost < 0)", True),
        ('order.who = "O\'Neil & Zoë"', True),
        ("order.note != 'x'", True),
        ("unset > 0 or unset <= 0", False),
        ("empty(unset) and empty(blank) and empty(order.note) and not empty(tags)", True),
        ("sum(order.line.price) = 0.3", True),
        ("count(tags) = 2 and count(order.line) = 2", True),
        ("'y' in tags and 'z' not in tags and n in [1, 7]", True),
        ("day > '2027-01-05' and day - days(27) = today()", True),
        ("n % 2 = 1 and n / 2 = 3.5 and -n < 0 and n-1 = 6", True),
        ("contains(order.who, 'Neil') and starts_with(order.who, 'O') and length(blank) = 0", True),
        ("/M/n = 7", True),
        ("{xquery: 'exists(/M/tags/item[3])'}", False),
    ],
)
def test_conditions(expression, holds):
    if not expression.startswith("{"):
        expression = json.dumps(expression)
    tasks = (
        f"tasks:\n  A:\n    by: nobody\n    next:\n      Yes: {expression}\n      No: otherwise\n"
    )
    case = launched(DATA % "" + tasks + "  Yes:\n  No:\n", **GIVEN)
    assert case.enabled() == ["Yes" if holds else "No"]


@pytest.mark.parametrize(
    ("kind", "expression", "value"),
    [
        ("decimal", "cost * 1.1", "2200000"),
        ("decimal", "round(n / 3, 2)", "2.33"),
        ("integer", "1 if ok else n + 1", "8"),
        ("boolean", "n > 3", "true"),
        ("date", "day + days(1)", "2027-02-01"),
        ("text", "order.who + '!'", "O'Neil & Zoë!"),
        ("text", "{text: 'Dear {order.who}, {{{n + 1}}} <b>'}", "Dear O'Neil & Zoë, {8} <b>"),
        ("text", "{text: a < b & c}", "a < b & c"),
    ],
)
def test_set_works_out_a_variable(kind, expression, value):
    tasks = f"tasks:\n  A:\n    set:\n      x: {expression}\n  B:\n"
    assert launched(DATA % f"x: {kind}" + tasks, **GIVEN).complete("A").value("x") == value


def test_a_boolean_may_be_stored_as_1():
    text = "input: {ok: boolean}\ntasks:\n  A: {by: nobody, next: {B: ok, end: otherwise}}\n  B:"
    assert Driver(spec_of(text)).launch(ok=1).enabled() == ["B"]


def test_scalars_stay_as_they_were_typed():
    case = launched("""
version: 0.10
types: {Country: [no, 007, 1:30, null]}
variables:
  country: Country = no
  code: {type: text, initial: 007, label: 0.10}
  agreed: boolean = yes
  markup: {type: text, initial: "<b/> &amp; &lt;"}
  lucky: {type: list of integer, initial: [3, 7]}
tasks: {On: {role: off}}
""")
    assert (case.spec.version, case.spec.find_task("On").resourcing.roles) == ("0.10", ("off",))
    assert data_of(case) == {
        "country": "no",
        "code": "007",
        "agreed": True,
        "markup": "<b/> &amp; &lt;",
        "lucky": {"item": [3, 7]},
    }


def test_types_refuse_what_does_not_fit():
    case = launched("""
types:
  Postcode: text matching [0-9]{4} [A-Z]{2}
variables: {code: Postcode, mark: integer from 1 to 10, size: [small, large]}
tasks: {A: {writes: [code, mark, size]}}
""")
    wrong = "<A><code>12</code><mark>11</mark><size>huge</size></A>"
    refusal = case.refused(commands.CompleteItem(case.item("A").id, wrong, start=True))
    assert [fault.field for fault in refusal.faults] == ["code", "mark", "size"]
    assert case.complete("A", code="1234 AB", mark=10, size="small").case.state == "completed"


def test_parameters_are_renamed_and_inherit_from_their_variables():
    text = """
input: {cost: {type: decimal, label: Price}, round: integer}
variables: {answer: text}
tasks:
  A:
    reads: [cost, round, double: cost * 2]
    writes: {answer: reply, round: round + 1}
  B:
"""
    case = launched(text, cost=4, round=1)
    assert case.spec.gateways["A"].inputs["cost"].attributes == {"label": "Price"}
    assert parse(case.start("A").data).findtext("double") == "8"
    assert data_of(case.complete("A", reply="hi")) == {"cost": 4, "round": 2, "answer": "hi"}


def test_a_wait_does_not_win_a_race_before_its_time():
    case = launched(
        "tasks:\n  Open: {race: [Pay, Lapse]}\n  Pay: {next: Open}\n  Lapse: {wait: 2 weeks}"
    )
    assert case.complete("Pay").enabled() == ["Lapse", "Pay"]
    assert case.wait(13 * DAY).item("Lapse").blocked
    assert case.wait(DAY).complete("Lapse").case.state == "completed"


def test_a_timer_cuts_work_short_and_a_condition_can_tell():
    case = launched("""
tasks:
  Ask them:
    timer: 1 working week
    next: {Chase: expired(Ask them), end: otherwise}
  Chase:
""")
    assert case.wait(6 * DAY).enabled() == ["Ask_them"]
    assert case.wait(DAY).enabled() == ["Chase"]


def test_cancels_also_withdraws_work_that_nobody_has_started():
    text = "tasks:\n  A: {next: [B, C]}\n  B: {cancels: [C], next: D}\n  C:\n  D: {join: any}"
    assert launched(text).complete("A", "B").enabled() == ["D"]


def test_a_subnet_runs_for_each_entry_and_shares_variables_by_name():
    text = """
input: {names: list of text, topic: text}
variables: {marks: list of integer}
tasks:
  Ask: {subnet: Review, for_each: name in names, collect: mark into marks}
  Done:
subnets:
  Review:
    input: {name: text, topic: text}
    output: {mark: integer}
    tasks:
      Mark: {set: {mark: length(name + topic)}}
"""
    case = launched(text, names={"item": ["a", "bcd"]}, topic="xx").complete("Mark", "Mark")
    assert data_of(case)["marks"] == {"item": [3, 5]}


def test_an_http_call_escapes_its_url_and_speaks_json():
    tasks = """
tasks:
  Call:
    http: POST http://127.0.0.1/{order.who}?n={n}
    headers: {X-Who: "{order.who}", Authorization: "Bearer ${secret:key}"}
    body: [order, tags, ok, unset, total: cost + 0.5, kind: {text: car}]
    writes: {unset: response.rows.2.price, blank: , order: response.order, tags: response.tags}
  B:
"""
    order = GIVEN["order"] | {"who": "a/b\nX: y"}
    case = launched(DATA % "" + tasks, **GIVEN | {"order": order})
    inputs = case.start("Call").data
    given = parse(inputs)
    assert given.findtext("url") == "http://127.0.0.1/a%2Fb%0AX%3A%20y?n=7"
    headers = request_of(spec_of(DATA % "" + tasks).gateways["Call"], inputs, {"key": "k"}).headers
    assert (headers["x-who"], headers["authorization"]) == ("a/b X: y", "Bearer k")
    assert json.loads(given.findtext("body")) == {
        "order": order | {"note": ""},
        "tags": ["x", "y"],
        "ok": False,
        "unset": None,
        "total": 2_000_000.5,
        "kind": "car",
    }
    reply = {"rows": [{}, {"price": 12_500_000.1}], "blank": "é", "tags": ["z"]}
    reply["order"] = {"who": "B", "note": None, "line": [{"price": 1, "what": "c"}]}
    data = data_of(case.complete("Call", response=json.dumps(reply)))
    assert (str(data["unset"]), data["blank"], data["tags"]) == ("12500000.1", "é", {"item": ["z"]})
    assert data["order"] == {"who": "B", "line": [{"what": "c", "price": 1}]}


def test_plain_keys_become_codelets_attributes_and_resourcing():
    spec = spec_of("""
unique_reference: yes
keep_days: 30
input: {n: integer, boss: text}
variables: {failure: text}
tasks:
  Pay: {receive: payment, key: n, due: 3 working days, remind: 1 day 12 hours, with: {x: y}}
  Book: {by: worker, catches: [full, closed], error_variable: failure}
  Sign: {role: Manager, user: $boss, not_by: Book, allocate: ShortestQueue, may: [skip]}
""")
    pay, book = spec.gateways["Pay"], spec.gateways["Book"]
    assert spec.root.attributes == {"uniqueReference": "true", "keepDays": "30"}
    assert (pay.codelet, pay.automated, pay.inputs["key"].type) == ("Receive", True, "string")
    assert pay.attributes == {
        "message": "payment",
        "due": "P3D",
        "dueWorkdays": "true",
        "remind": "P1DT12H",
        "x": "y",
    }
    assert book.automated and book.service
    assert book.attributes == {"catches": "full,closed", "errorVariable": "failure"}
    people = spec.find_task("Sign").resourcing
    assert (people.roles, people.participant_variables) == (("Manager",), ("boss",))
    assert people.constraints[0].parameters == {"familiarTask": "Book"}
    assert (
        people.system_offers and people.system_allocates and people.privileges["canSkip"].everyone
    )


@pytest.mark.parametrize("start", ["", "start: [A, B]\n"])
def test_a_side_branch_stands_outside_the_order_of_the_tasks(start):
    case = launched(f"""{start}
tasks:
  A: {{due: 1 day, on_overdue: Chase up}}
  Chase up: {{next: Note}}
  Note:
  B:
""")
    tasks = case.spec.root.tasks
    [never] = [f for task in tasks.values() for f in task.flows if f.target == "Chase_up"]
    assert (never.predicate.text, tasks["Note"].flows[0].target) == ("false()", "end")
    assert case.enabled() == (["A", "B"] if start else ["A"])
    assert case.complete("A").enabled() == ["B"]


def test_a_file_may_hold_several_models_and_use_anchors():
    first = "model: a\ntasks:\n  A: &clerk {role: Clerk}\n  B: {<<: *clerk, name: Second}\n"
    one, other = check_model(first + "---\nmodel: b\ntasks: {C: }").specifications
    assert (one.find_task("B").resourcing.roles, other.uri) == (("Clerk",), "b")


def test_each_task_knows_its_lines():
    lines = task_lines((ROOT / "examples/hello.yaml").read_text())
    assert lines == {("hello", "Hello", "Check"): (14, 17), ("hello", "Hello", "Approve"): (18, 21)}
