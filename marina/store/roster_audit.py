"""Describes the changes to people and units for the audit log."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from marina.store.audit import TenantAuditEntry, new_entry

# Of other fields, such as a name, an address or a password, the log says only that they changed.
_SHOWN = ("administrator", "launches", "rights")
_IDENTIFYING = ("id", "kind")


def roster_entries(
    tenant_id: int,
    before: Mapping[str, Any],
    after: Mapping[str, Any],
    units: Mapping[str, Any],
) -> Iterator[TenantAuditEntry]:
    """Makes an entry for each person, or each unit, that was added, changed or removed."""
    for id in {**before, **after}:
        old, new = before.get(id), after.get(id)
        if old != new:
            verb = "add" if old is None else "remove" if new is None else "change"
            sort = getattr(new or old, "kind", "person")
            details = _differences(old, new, units) if new else {}
            yield new_entry(tenant_id, f"{sort}.{verb}", _subject(new or old), details)


def _subject(one: Any) -> str:
    return f"{one.kind}/{one.name}" if hasattr(one, "kind") else f"person/{one.login}"


def _differences(old: Struct | None, new: Struct, units: Mapping[str, Any]) -> dict[str, Any]:
    was, now = (msgspec.structs.asdict(one) if one else {} for one in (old, new))
    changed = [name for name in now if (now[name] or None) != (was.get(name) or None)]
    details = {name: msgspec.to_builtins(now[name]) for name in changed if name in _SHOWN}
    if old and _subject(old) != _subject(new):
        details["was"] = _subject(old)
    held, holds = set(was.get("units", ())), set(now.get("units", ()))
    for label, ids in (("joined", holds - held), ("left", held - holds)):
        if ids:
            details[label] = sorted(_subject(units[id]) for id in ids if id in units)
    if others := [name for name in changed if name not in (*_SHOWN, *_IDENTIFYING, "units")]:
        details["set"] = others
    return details
