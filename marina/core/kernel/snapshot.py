"""Saves and loads a case as numbered MessagePack parts, each behind a format version byte.

Part 0 has the case's own fields and its first few dozen records. Further records share even
parts by serial, and a large record has an odd part to itself.
"""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from marina.core.documents import join_values
from marina.core.items import Status
from marina.core.kernel import alarm_index
from marina.core.kernel.case import (
    Alarm,
    AnyRecord,
    Case,
    ConditionTokens,
    Deadline,
    Firing,
    Hold,
    LargeValue,
    NetInstance,
    Result,
    Unattended,
    Work,
    above,
    by_serial,
)
from marina.core.views import ENDED, CaseState

_VERSION = b"\x01"
HEAD_RECORDS = 48
LARGE = 8192  # characters
_BUCKET_SERIALS = 32


class DamagedCase(Exception):
    """The stored parts are not those of a case."""


class _Head(msgspec.Struct, array_like=True):
    state: CaseState
    serial: int
    started_at: int
    ended_at: int
    reference: str
    observer: str
    data: str
    output: str | None
    performers: dict[str, list[str]]
    elsewhere: int  # how many records the other parts hold
    records: list[AnyRecord]
    unattended: Unattended | None = None
    due_at: int = 0
    trace: str = ""


_encode = msgspec.msgpack.Encoder().encode
_decode_head = msgspec.msgpack.Decoder(_Head).decode
_decode_records = msgspec.msgpack.Decoder(list[AnyRecord]).decode


def part_for(serial: int, large: bool) -> int:
    return 2 * serial + 1 if large else 2 * (serial // _BUCKET_SERIALS) + 2


def save_head(case: Case) -> bytes:
    return _VERSION + _encode(
        _Head(
            case.state,
            case.serial,
            case.started_at,
            case.ended_at,
            case.reference,
            case.observer,
            case.data,
            case.output,
            case.performers,
            len(case.part_of_record),
            _stored(case, 0),
            case.unattended,
            case.due_at,
            case.trace,
        )
    )


def save_part(case: Case, part: int) -> bytes:
    return _VERSION + _encode(_stored(case, part)) if part else save_head(case)


def save_case(case: Case) -> dict[int, bytes]:
    return {part: save_part(case, part) for part in case.records_by_part}


def _stored(case: Case, part: int) -> list[AnyRecord]:
    records = case.records_by_part[part].values()
    if not case.part_of_record:  # then it is small enough to write as it is
        return list(records)
    return [_for_storage(record) if type(record) is NetInstance else record for record in records]


def _for_storage(run: NetInstance) -> NetInstance:
    """A net instance as it is stored: without the values and tokens that have their own records."""
    if not run.apart and not run.wide:
        return run
    values = run.values | dict.fromkeys(run.apart, "")
    return replace(run, values=values, tokens={} if run.wide else run.tokens)


def load_case(parts: dict[int, bytes]) -> Case:
    if 0 not in parts:
        raise DamagedCase("Part 0 of the case is missing.")
    for part, stored in parts.items():
        if stored[:1] != _VERSION:
            raise DamagedCase(f"Part {part} of the case is in a format that is not known here.")
    try:
        return _load(parts)
    except (msgspec.DecodeError, UnicodeDecodeError) as problem:
        raise DamagedCase(f"The case cannot be decoded: {problem}") from problem
    except KeyError as problem:
        raise DamagedCase(f"The case refers to {problem}, which it does not hold.") from problem


def parts_of_root(head: bytes) -> list[int]:
    """The numbers of the snapshot parts that hold the root net's large variables."""
    return [part_for(serial, large=True) for serial in _root(_decode_head(head[1:])).apart.values()]


def trace_of(head: bytes) -> str:
    """Reads a case's `traceparent` from part 0. A damaged case has none."""
    try:
        return _decode_head(head[1:]).trace
    except (msgspec.DecodeError, UnicodeDecodeError):
        return ""


class RootData(msgspec.Struct, gc=False):
    reference: str
    document: str
    lacking: list[int] = []  # the parts with large variables that were not given


def root_data(parts: dict[int, bytes]) -> RootData:
    """Reads a case's reference and root data from part 0, without loading the case."""
    try:
        head = _decode_head(parts[0][1:])
        if head.state in ENDED:
            return RootData(head.reference, head.data)
        root = _root(head)
        lacking = {part_for(serial, large=True) for serial in root.apart.values()} - parts.keys()
        return RootData(head.reference, _root_document(root, parts), sorted(lacking))
    except (msgspec.DecodeError, UnicodeDecodeError, StopIteration) as problem:
        raise DamagedCase(f"The case cannot be decoded: {problem}") from problem


def _root_document(root: NetInstance, parts: dict[int, bytes]) -> str:
    records = [record for part in parts if part for record in _decode_records(parts[part][1:])]
    large = {record.name: record.text for record in records if type(record) is LargeValue}
    return join_values(root.net, root.values | large)


def load_as_cancelled(parts: dict[int, bytes], now: int) -> Case:
    """Loads an open case as if cancelled, from only part 0 and the `parts_of_root`."""
    head = _decode_head(parts[0][1:])
    root, case = _root(head), _case_from_head(head)
    case.state, case.ended_at = CaseState.CANCELLED, now
    case.data = _root_document(root, parts)
    return case


def _root(head: _Head) -> NetInstance:
    """The root net's record. It is a case's first record, so it is always in part 0."""
    return next(
        record for record in head.records if type(record) is NetInstance and not record.path
    )


def _case_from_head(head: _Head) -> Case:
    """A case with its own fields, and no records yet."""
    case = Case()
    case.state, case.serial = head.state, head.serial
    case.started_at, case.ended_at = head.started_at, head.ended_at
    case.reference, case.observer = head.reference, head.observer
    case.data, case.output, case.performers = head.data, head.output, head.performers
    case.unattended, case.due_at, case.trace = head.unattended, head.due_at, head.trace
    return case


def _load(parts: dict[int, bytes]) -> Case:
    head = _decode_head(parts[0][1:])
    case = _case_from_head(head)
    case.part_sizes = {part: len(stored) for part, stored in parts.items() if part}
    case.size = sum(case.part_sizes.values())
    everything: list[AnyRecord] = []
    for part, stored in parts.items():
        records = _decode_records(stored[1:]) if part else head.records
        case.records_by_part[part] = {record.serial: record for record in records}
        if part:
            case.part_of_record.update(dict.fromkeys(case.records_by_part[part], part))
        everything += records
    if len(case.part_of_record) != head.elsewhere:
        raise DamagedCase(
            f"Expected {head.elsewhere} further records, found {len(case.part_of_record)}."
        )
    _index(case, sorted(everything, key=by_serial))
    if case.serial and case.state not in ENDED and "" not in case.runs:
        raise DamagedCase("The case is open, but has no root net.")
    alarm_index.rebuild(case)
    alarm_index.update_due(case)
    return case


def _index(case: Case, records: Iterable[AnyRecord]) -> None:
    """Fills a case's indexes from its records, each of which is newer than its owner."""
    for record in records:
        match record:
            case Work(item=item):
                case.works[item.id] = record
                if item.parent is not None:
                    case.run_of(item).busy[item.task].members[record.serial] = record
                elif item.status is not Status.PARENT:
                    case.run_of(item).enabled[item.task] = record
            case NetInstance():
                case.runs[record.path] = record
                if record.path:
                    case.runs[above(record.path)].busy[record.task].members[record.serial] = record
            case Firing():
                case.runs[record.path].busy[record.task] = record
            case Result():
                case.runs[record.path].busy[record.task].members[record.serial] = record
            case LargeValue():
                case.large[record.serial] = record
                case.runs[record.path].values[record.name] = record.text
            case ConditionTokens():
                case.runs[record.path].token_records[record.condition] = record
                case.runs[record.path].tokens[record.condition] = record.count
            case Alarm():
                case.alarms[record.purpose, record.subject] = record
                if record.incident:
                    case.incidents[record.serial] = record.incident
            case Deadline():
                case.deadlines[record.subject] = record
            case Hold():
                case.holds[record.key] = record
