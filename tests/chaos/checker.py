"""Holds one tenant's records against the guarantees, and against its cases as they ended up."""

from collections import Counter, defaultdict
from datetime import datetime, timedelta
from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple

from tests.chaos.messages import INBOX
from tests.chaos.models import (
    CHILD,
    CHILD_TASKS,
    DESK,
    DESK_TASKS,
    FAMILY,
    FAMILY_TASKS,
    LEDGER,
    MANUAL_TASKS,
    TERM_SECONDS,
    TERM_TIMES,
    entries_of,
)
from tests.chaos.records import SERVICE, WEBHOOK, Outcome, Verb

_TO_EVERY_SERVICE = ("case.started", "case.completed", "case.cancelled", "item.changed")
_TO_THE_WORKLIST = ("item.enabled", "item.timer_expired")
_ENDS = {Verb.CLOSE: "completed", Verb.CANCEL: "cancelled"}


class Kind(StrEnum):
    LOST = "lost"
    DOUBLED = "doubled"
    REFUSED_BUT_APPLIED = "refused but applied"
    NEVER_SENT = "never sent"
    STALE_READ = "stale read"
    UNCOMMITTED_READ = "uncommitted read"
    FORKED_HISTORY = "forked history"
    MISSING_ANNOUNCEMENT = "missing announcement"
    FALSE_ANNOUNCEMENT = "false announcement"
    OUT_OF_ORDER = "out of order"
    OVER_QUOTA = "over quota"
    STUCK = "stuck"
    STRANDED = "stranded"
    WRONG_RESULT = "wrong result"
    WRONG_MEETING = "wrong meeting"
    WRONG_ANSWER = "wrong answer"


class Violation(NamedTuple):
    kind: Kind
    detail: str


def check(records):
    checks = (_commands, _ends, _reads, _histories, missing_announcements, _deliveries)
    checks += (_quota, _families, _meetings, _messages, _deadlines, _desks, _contradictions)
    found = [Violation(Kind.WRONG_ANSWER, surprise) for surprise in records.surprises]
    return found + [violation for one in checks for violation in one(records)]


def check_meanwhile(records):
    """What shows while the clients are still at work, without the cases as they end up."""
    return [*_reads(records), *_contradictions(records)]


def _of_model(records, *models):
    return [case for case in records.cases.values() if case.model in models]


def _entries(case):
    return entries_of(case.data["log"])


def _completions(case):
    """A task whose timer ends is completed too."""
    changes = (event for event in case.history if event["type"] == "item.changed")
    return [event for event in changes if event["item"]["status"].endswith("complete")]


def _commands(records):
    effects = defaultdict(list)  # token -> the cases in which it shows
    for case in _of_model(records, LEDGER, FAMILY, DESK, INBOX):
        for token in (case.data["token"], *(_entries(case) if case.model == LEDGER else ())):
            effects[token].append(case.id)
        for event in case.history:
            if event["type"] == "case.migrated":
                effects[event["note"]].append(case.id)
    for command in records.commands:
        if command.verb in (Verb.START, Verb.CANCEL, Verb.NOISE, Verb.MESSAGE):
            continue
        cases = effects.pop(command.token, [])
        what = f"{command.verb} {command.token} of case {command.case or '?'} shows in {cases}"
        if len(cases) > 1:
            yield Violation(Kind.DOUBLED, what)
        elif command.outcome is Outcome.ACKNOWLEDGED and cases != [command.case]:
            yield Violation(Kind.LOST, what)
        elif command.outcome is Outcome.REFUSED and cases:
            yield Violation(Kind.REFUSED_BUT_APPLIED, what)
    for token, cases in effects.items():
        yield Violation(Kind.NEVER_SENT, f"{token} shows in {cases}")


def _ends(records):
    may_be_cancelled = set()
    for command in records.commands:
        case = records.cases.get(command.case)
        if case and command.verb in _ENDS and command.outcome is not Outcome.REFUSED:
            may_be_cancelled |= {case.id} if command.verb is Verb.CANCEL else set()
            if command.outcome is Outcome.ACKNOWLEDGED and case.state != _ENDS[command.verb]:
                yield Violation(Kind.LOST, f"case {case.id} is {case.state} after {command.verb}")
    for case in records.cases.values():
        if case.state not in _ENDS.values():
            yield Violation(Kind.STUCK, f"{case.model} {case.id} is still {case.state}")
        elif case.state == "cancelled" and case.id not in may_be_cancelled:
            yield Violation(Kind.REFUSED_BUT_APPLIED, f"case {case.id} is cancelled")


def _reads(records):
    """A client reads only a ledger of its own, and before it ends it."""
    reads, posts = records.reads.copy(), defaultdict(list)
    for command in records.commands:
        if command.verb is Verb.POST and command.outcome is Outcome.ACKNOWLEDGED:
            posts[command.case].append(command)
    for read in reads:
        known = {post.token for post in posts[read.case] if post.answered < read.sent}
        case = records.cases.get(read.case)
        if read.entries is None or not known <= set(read.entries):
            yield Violation(Kind.STALE_READ, f"case {read.case} had {known}, not {read.entries}")
        elif case and _entries(case)[: len(read.entries)] != read.entries:
            yield Violation(Kind.UNCOMMITTED_READ, f"case {read.case} never had {read.entries}")


def _histories(records):
    for case in records.cases.values():
        sequences = [event["sequence"] for event in case.history]
        completions = _completions(case)
        items = Counter(event["item"]["id"] for event in completions)
        posts = [event for event in completions if event["item"]["task"] == "Post"]
        posted = [event["output"]["entry"] for event in posts if "output" in event]
        if any(one >= following for one, following in pairwise(sequences)):
            yield Violation(Kind.FORKED_HISTORY, f"case {case.id} has a sequence number twice")
        elif twice := [item for item, count in items.items() if count > 1]:
            yield Violation(Kind.DOUBLED, f"{twice} completed more than once")
        elif case.model == LEDGER and posted != _entries(case):
            yield Violation(Kind.FORKED_HISTORY, f"case {case.id} has {posted} in history only")


def _is_for(destination, event):
    manual = event["type"] in _TO_THE_WORKLIST and event["item"]["task"] in MANUAL_TASKS
    return destination == WEBHOOK or manual or event["type"] in _TO_EVERY_SERVICE


def missing_announcements(records):
    heard = {(one.destination, one.case, one.sequence) for one in records.deliveries.copy()}
    for case in records.cases.values():
        for destination in records.destinations:
            owed = (event["sequence"] for event in case.history if _is_for(destination, event))
            if missing := [one for one in owed if (destination, case.id, one) not in heard]:
                what = f"the {destination} lacks {missing} of case {case.id}"
                yield Violation(Kind.MISSING_ANNOUNCEMENT, what)


def _nominal_starts(records):
    """Services hear of a start just before an item times out, which history leaves out."""
    return {
        (case.id, event["sequence"] - 1)
        for case in records.cases.values()
        for event in _completions(case)
        if event.get("note") == "timed out"
    }


def _deliveries(records):
    events = {
        (case.id, event["sequence"]): event
        for case in records.cases.values()
        for event in case.history
    }
    heard, nominal = defaultdict(set), _nominal_starts(records)
    for one in records.deliveries:
        what = f"the {one.destination} got {one.sequence} of case {one.case}"
        event, before = events.get((one.case, one.sequence)), heard[one.destination, one.case]
        is_known = event or (one.destination == SERVICE and (one.case, one.sequence) in nominal)
        if not is_known or one.event not in (None, event):
            yield Violation(Kind.FALSE_ANNOUNCEMENT, f"{what}, which its history does not have")
        elif one.sequence not in before and one.sequence < max(before, default=0):
            yield Violation(Kind.OUT_OF_ORDER, f"{what} after {max(before)}")
        before.add(one.sequence)


def _contradictions(records):
    first = {}
    for one in records.deliveries.copy():
        if one.event and first.setdefault((one.case, one.sequence), one.event) != one.event:
            what = f"the webhook got two different events {one.sequence} of case {one.case}"
            yield Violation(Kind.FALSE_ANNOUNCEMENT, what)


def most_open(records):
    """A case is surely open from the answer to its launch until something is sent to end it."""
    opened, ending = {}, {}
    for command in records.commands:
        if command.verb is Verb.LAUNCH and command.outcome is Outcome.ACKNOWLEDGED:
            opened[command.case] = command.answered
        elif command.verb in _ENDS:
            ending.setdefault(command.case, command.sent)
    changes = [(at, 1) for at in opened.values()]
    changes += [(at, -1) for case, at in ending.items() if case in opened]
    most = now = 0
    for _, change in sorted(changes):
        now += change
        most = max(most, now)
    return most


def _quota(records):
    if records.quota and (most := most_open(records)) > records.quota:
        yield Violation(Kind.OVER_QUOTA, f"{most} cases were open, of {records.quota} allowed")


def _families(records):
    children = defaultdict(list)
    for child in _of_model(records, CHILD):
        children[child.data["token"]].append(child.id)
    for family in _of_model(records, FAMILY):
        for task in CHILD_TASKS:
            launched = children.pop(f"{family.data['token']}/{task}", [])
            what = f"{task} of case {family.id} names {family.data[task]}, and launched {launched}"
            if len(launched) > 1:
                yield Violation(Kind.DOUBLED, what)
            elif family.state == "completed" and launched != [family.data[task]]:
                yield Violation(Kind.LOST, what)
        done = tuple(event["item"]["task"] for event in _completions(family))
        if family.state == "completed" and (done, family.data["n"]) != (FAMILY_TASKS, 8):
            yield Violation(Kind.WRONG_RESULT, f"case {family.id} did {done}: {family.data['n']}")
    for token, launched in children.items():
        yield Violation(Kind.NEVER_SENT, f"{token} shows in {launched}")


def _meetings(records):
    for family in _of_model(records, FAMILY):
        if family.data["met"]:
            partner = records.cases.get(family.data["partners"], family)
            seen = tuple(partner.data.get(name) for name in ("met", "partners", "offer"))
            if partner is family or seen != (True, family.id, family.data["token"]):
                what = f"case {family.id} met {family.data['partners']}, which has {seen}"
                yield Violation(Kind.WRONG_MEETING, what)


def _messages(records):
    """Each entry is in its inbox once, and the echo has come back once."""
    sent = defaultdict(list)
    for command in records.commands:
        if command.verb is Verb.MESSAGE and command.outcome is Outcome.ACKNOWLEDGED:
            sent[command.case].append(command.token)
    for inbox in _of_model(records, INBOX):
        taken, wanted = _entries(inbox), sent[inbox.data["token"]]
        what = f"case {inbox.id} took {taken} of {wanted}, and heard {inbox.data['echo']}"
        if len(taken) > len(set(taken)):
            yield Violation(Kind.DOUBLED, what)
        elif set(wanted) - set(taken) or inbox.data["echo"] != inbox.data["log"]:
            yield Violation(Kind.LOST, what)
        elif taken != wanted:
            yield Violation(Kind.OUT_OF_ORDER, what)
    for message in records.untaken_messages:
        yield Violation(Kind.DOUBLED, f"no case took {message}")


def _deadlines(records):
    """A ledger's term reminds once, and starts its side branch each time that it passes."""
    for case in _of_model(records, LEDGER):
        events = defaultdict(list)
        for event in case.history:
            events[event["type"]].append(event)
        times = [event["times"] for event in events["deadline.passed"]]
        branches = sum(event["tasks"] == ["Late"] for event in events["task.passed"])
        what = f"the term of case {case.id} passed {times}, with {branches} side branches"
        # The step that handles a timer handles all else that is due.
        woken = [_since_launch(case, event) for event in events["item.timer_expired"]]
        is_owed = any(time >= timedelta(seconds=TERM_SECONDS) for time in woken)
        reminders = len(events["deadline.reminder"])
        if reminders > 1 or max(len(times), branches) > min(len(set(times)), TERM_TIMES):
            yield Violation(Kind.DOUBLED, f"{what} and {reminders} reminders")
        elif times != [*range(1, branches + 1)] or (is_owed and not times):
            yield Violation(Kind.LOST, what)


def _since_launch(case, event):
    return datetime.fromisoformat(event["at"]) - datetime.fromisoformat(case.history[0]["at"])


def _desks(records):
    for desk in _of_model(records, DESK):
        changed = (event["item"] for event in desk.history if event["type"] == "item.changed")
        started = [item for item in changed if item["status"] == "executing"]
        tasks = Counter(item["task"] for item in started if item["holder"].startswith("person:"))
        for task in DESK_TASKS:
            if tasks[task] != 1:
                what = f"{task} of case {desk.id} was started for a person {tasks[task]} times"
                yield Violation(Kind.DOUBLED if tasks[task] else Kind.STRANDED, what)
