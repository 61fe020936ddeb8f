"""Events, replies and snapshots are stored by tag and position. `layouts.txt` has those released.

A line is a kind, a tag and the fields in order. A field may be renamed there, but never moved.
"""

from pathlib import Path
from typing import get_args

import pytest
from msgspec.structs import fields

from marina.core.events import AnyEvent
from marina.core.items import Item
from marina.core.kernel.case import AnyRecord
from marina.core.kernel.snapshot import _Head
from marina.core.views import AnyReply, Incident, NetView, Reservation

RELEASED = Path(__file__).with_name("layouts.txt").read_text().splitlines()
TAGGED = {"event": AnyEvent, "reply": AnyReply, "record": AnyRecord}
UNTAGGED = {"item": Item, "incident": Incident, "net": NetView, "reservation": Reservation}
STORED = {
    **{
        (kind, str(struct.__struct_config__.tag)): struct
        for kind, union in TAGGED.items()
        for struct in get_args(union)
    },
    **{("part", name): struct for name, struct in (UNTAGGED | {"head": _Head}).items()},
}


@pytest.mark.parametrize("line", RELEASED, ids=lambda line: "-".join(line.split()[:2]))
def test_a_released_layout_only_gains_optional_fields_at_its_end(line):
    kind, tag, *released = line.split()
    struct = STORED[kind, tag]
    today = fields(struct)
    assert struct.__struct_config__.array_like
    assert [field.name for field in today[: len(released)]] == released
    assert not [field.name for field in today[len(released) :] if field.required]
