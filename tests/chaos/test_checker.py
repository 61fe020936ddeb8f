"""Sound records pass, and each way of spoiling them is found for what it is."""

from dataclasses import replace
from itertools import count

import pytest

from tests.chaos.checker import Kind, check, check_meanwhile
from tests.chaos.messages import INBOX
from tests.chaos.models import CHILD, CHILD_TASKS, DESK, DESK_TASKS, FAMILY, FAMILY_TASKS, LEDGER
from tests.chaos.records import (
    SERVICE,
    WEBHOOK,
    Case,
    Command,
    Delivery,
    Outcome,
    Read,
    Records,
    Verb,
)


def history(case, *completed):
    """Each of `completed` is a task and its output."""
    events = [{"type": "case.started"}]
    for number, (task, output) in enumerate(completed, 1):
        item = {"id": f"{case}.{number}:{task}", "task": task, "status": "complete"}
        events.append({"type": "item.changed", "item": item, "output": output})
    return [event | {"sequence": sequence} for sequence, event in enumerate(events, 1)]


def ledger(number, token, *entries, state="completed"):
    posts = history(number, *(("Post", {"entry": entry}) for entry in entries))
    return Case(number, LEDGER, state, {"token": token, "log": ",".join(("log", *entries))}, posts)


def child(number, token):
    return Case(number, CHILD, "completed", {"token": token}, history(number))


def family(number, partner):
    children = [child(f"{number}{n}", f"f{number}/{task}") for n, task in enumerate(CHILD_TASKS)]
    data = {"token": f"f{number}", "n": 8, "met": True, "partners": partner, "offer": f"f{partner}"}
    data |= {task: one.id for task, one in zip(CHILD_TASKS, children, strict=True)}
    done = history(number, *((task, {}) for task in FAMILY_TASKS))
    return [Case(number, FAMILY, "completed", data, done), *children]


def put(records, *cases):
    """With all their announcements."""
    records.cases |= {case.id: case for case in cases}
    records.deliveries = [
        Delivery(to, case.id, event["sequence"], event if to == WEBHOOK else None)
        for to in (SERVICE, WEBHOOK)
        for case in records.cases.values()
        for event in case.history
    ]


def command(records, token):
    return next(one for one in records.commands if one.token == token)


@pytest.fixture
def records():
    records, clock = Records("ede", quota=3), count()
    for verb, token, case, outcome in (
        (Verb.LAUNCH, "f3", "3", Outcome.ACKNOWLEDGED),
        (Verb.LAUNCH, "f4", "4", Outcome.ACKNOWLEDGED),
        (Verb.LAUNCH, "first", "1", Outcome.ACKNOWLEDGED),
        (Verb.LAUNCH, "surplus", "", Outcome.REFUSED),
        (Verb.POST, "a", "1", Outcome.ACKNOWLEDGED),
        (Verb.POST, "wrong", "1", Outcome.REFUSED),
        (Verb.POST, "cut-off", "1", Outcome.UNKNOWN),
        (Verb.CLOSE, "z", "1", Outcome.ACKNOWLEDGED),
        (Verb.LAUNCH, "second", "2", Outcome.ACKNOWLEDGED),
        (Verb.CANCEL, "cancel", "2", Outcome.ACKNOWLEDGED),
    ):
        records.commands.append(Command(verb, token, case, next(clock), next(clock), outcome))
    put(records, ledger("1", "first", "a", "z"), ledger("2", "second", state="cancelled"))
    put(records, *family("3", "4"), *family("4", "3"))
    records.reads.append(Read("1", 10, ["a"]))
    return records


def with_entries(*entries):
    return lambda records: put(records, ledger("1", "first", *entries))


def with_cases(*cases):
    return lambda records: put(records, *cases)


def with_read(sent, entries):
    return lambda records: records.reads.append(Read("1", sent, entries))


def with_data(case, **data):
    return lambda records: records.cases[case].data.update(data)


def with_state(case, state):
    return lambda records: setattr(records.cases[case], "state", state)


def without(*cases):
    def spoil(records):
        for case in cases:
            del records.cases[case]
        put(records)

    return spoil


def with_history(case, change):
    def spoil(records):
        change(records.cases[case].history)
        put(records)

    return spoil


def with_deliveries(change):
    return lambda records: change(records.deliveries)


def with_desk(*started):
    def add(records):
        items = ({"task": task, "status": "executing", "holder": "person:1"} for task in started)
        events = [
            {"type": "item.changed", "item": item, "sequence": sequence}
            for sequence, item in enumerate(items, 1)
        ]
        records.commands.append(Command(Verb.LAUNCH, "desk"))
        put(records, Case("8", DESK, "completed", {"token": "desk"}, events))

    return add


def with_inbox(*taken):
    def add(records):
        records.commands.append(Command(Verb.LAUNCH, "inbox"))
        for token in ("m1", "m2"):
            sent = Command(Verb.MESSAGE, token, "inbox", outcome=Outcome.ACKNOWLEDGED)
            records.commands.append(sent)
        log = ",".join(("log", *taken))
        data = {"token": "inbox", "log": log, "echo": log}
        put(records, Case("9", INBOX, "completed", data, history("9")))

    return add


def launch_before_the_close(records):
    command(records, "second").answered = command(records, "z").sent - 0.5


HARMLESS = {
    "an inbox with all its messages": with_inbox("m1", "m2"),
    "nothing": lambda records: None,
    "a command without an answer that took effect": with_entries("a", "cut-off", "z"),
    "allocated work that was all started": with_desk(*DESK_TASKS),
    "a read that began before the answer": with_read(8.5, []),
    "an old announcement again": with_deliveries(lambda all_: all_.append(all_[0])),
    "a timeout at the meeting point": lambda records: [
        with_data(case, met=False)(records) for case in "34"
    ],
}
HARMFUL = {
    "a lost message": (Kind.LOST, with_inbox("m1")),
    "a message taken twice": (Kind.DOUBLED, with_inbox("m1", "m1", "m2")),
    "a message that overtakes": (Kind.OUT_OF_ORDER, with_inbox("m2", "m1")),
    "a lost entry": (Kind.LOST, with_entries("a")),
    "a lost case": (Kind.LOST, without("2")),
    "a lost cancellation": (Kind.LOST, with_state("2", "completed")),
    "a lost child": (Kind.LOST, without("31")),
    "an entry twice": (Kind.DOUBLED, with_entries("a", "a", "z")),
    "an entry without an answer twice": (Kind.DOUBLED, with_entries("a", *["cut-off"] * 2, "z")),
    "a launch twice": (Kind.DOUBLED, with_cases(ledger("9", "first"))),
    "a child twice": (Kind.DOUBLED, with_cases(child("9", "f3/Nested"))),
    "an item completed twice": (
        Kind.DOUBLED,
        with_history("1", lambda events: events.append(events[-1] | {"sequence": 9})),
    ),
    "a refused entry": (Kind.REFUSED_BUT_APPLIED, with_entries("a", "wrong", "z")),
    "a refused launch": (Kind.REFUSED_BUT_APPLIED, with_cases(ledger("9", "surplus"))),
    "a refused cancellation": (
        Kind.REFUSED_BUT_APPLIED,
        lambda records: setattr(command(records, "cancel"), "outcome", Outcome.REFUSED),
    ),
    "another tenant's entry": (Kind.NEVER_SENT, with_entries("a", "foreign", "z")),
    "a child without a parent": (Kind.NEVER_SENT, with_cases(child("9", "f9/Nested"))),
    "a read of the past": (Kind.STALE_READ, with_read(10, [])),
    "a list without an open case": (Kind.STALE_READ, with_read(10, None)),
    "a read of what was undone": (Kind.UNCOMMITTED_READ, with_read(14, ["a", "cut-off"])),
    "two events with one number": (
        Kind.FORKED_HISTORY,
        with_history("2", lambda events: events.append(events[0])),
    ),
    "data that history does not explain": (Kind.FORKED_HISTORY, with_history("1", list.pop)),
    "a silent webhook": (Kind.MISSING_ANNOUNCEMENT, with_deliveries(list.pop)),
    "a silent service": (Kind.MISSING_ANNOUNCEMENT, with_deliveries(lambda all_: all_.pop(1))),
    "an announcement of nothing": (
        Kind.FALSE_ANNOUNCEMENT,
        with_deliveries(lambda all_: all_.append(Delivery(SERVICE, "1", 99))),
    ),
    "an announcement of something else": (
        Kind.FALSE_ANNOUNCEMENT,
        with_deliveries(lambda all_: all_.append(replace(all_[-1], event={"type": "other"}))),
    ),
    "a first delivery too early": (
        Kind.OUT_OF_ORDER,
        with_deliveries(lambda all_: all_.insert(0, all_[1])),
    ),
    "one case too many": (Kind.OVER_QUOTA, launch_before_the_close),
    "a timer that never ends": (Kind.STUCK, with_state("3", "running")),
    "allocated work that was never started": (Kind.STRANDED, with_desk("Intake", "Advice")),
    "allocated work started twice": (Kind.DOUBLED, with_desk(*DESK_TASKS, "Intake")),
    "a codelet that counts twice": (Kind.WRONG_RESULT, with_data("3", n=16)),
    "a meeting that one party missed": (Kind.WRONG_MEETING, with_data("4", met=False)),
    "a meeting with the wrong data": (Kind.WRONG_MEETING, with_data("4", offer="f4")),
    "an error of the server": (Kind.WRONG_ANSWER, lambda records: records.surprises.append("500")),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_the_checker_accepts(records, name):
    HARMLESS[name](records)
    assert check(records) == []


@pytest.mark.parametrize("name", HARMFUL)
def test_the_checker_finds(records, name):
    kind, spoil = HARMFUL[name]
    spoil(records)
    assert {violation.kind for violation in check(records)} == {kind}


@pytest.mark.parametrize("name", ["a read of the past", "an announcement of something else"])
def test_the_checker_finds_while_the_round_is_under_way(records, name):
    kind, spoil = HARMFUL[name]
    records.cases.clear()
    assert check_meanwhile(records) == []
    spoil(records)
    assert [violation.kind for violation in check_meanwhile(records)] == [kind]


def test_every_kind_of_violation_is_tried():
    assert {kind for kind, _ in HARMFUL.values()} == set(Kind)


def passing(times):
    return [{"type": "deadline.passed", "times": times}, {"type": "task.passed", "tasks": ["Late"]}]


TICK = {"type": "item.timer_expired", "at": "2027-01-04T00:00:02Z", "item": {"task": "Tick"}}


@pytest.mark.parametrize(
    ("events", "kinds"),
    [
        ([TICK, *passing(1), *passing(2)], []),
        ([*passing(1), *passing(1)], [Kind.DOUBLED]),
        ([{"type": "deadline.reminder"}] * 2, [Kind.DOUBLED]),
        (passing(1)[:1], [Kind.LOST]),
        ([TICK], [Kind.LOST]),
    ],
)
def test_a_deadline_that_is_lost_or_doubled_is_found(records, events, kinds):
    history = records.cases["2"].history
    history[0]["at"] = "2027-01-04T00:00:00Z"
    history += [event | {"sequence": sequence} for sequence, event in enumerate(events, 2)]
    put(records)
    assert [violation.kind for violation in check(records)] == kinds
