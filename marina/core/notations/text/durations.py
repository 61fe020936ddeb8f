"""Durations in words, such as `2 weeks` and `3 working days`, to and from XSD's."""

import re

from marina.core.notations.text.nodes import Node
from marina.core.times import read_moment

_UNITS = ("year", "month", "day", "hour", "minute", "second")
_PART = rf"([0-9]{{1,9}}) *(working +|business +|work)?({'|'.join(_UNITS)}|week)s?"
_IN_WORDS = re.compile(rf"{_PART}(?:,? +(?:and +)?{_PART}){{0,6}}", re.IGNORECASE)
_XSD = re.compile(
    r"-?P(?=.)(?:(\d+)Y)?(?:(\d+)M)?(?:(\d+)D)?"
    r"(?:T(?=.)(?:(\d+)H)?(?:(\d+)M)?(?:(\d+\.?\d*|\.\d+)S)?)?",
    re.ASCII,
)


def duration_in(text: str) -> tuple[str, bool] | None:
    """The xs:duration, and whether it counts working days only."""
    if _XSD.fullmatch(text):
        return text, False
    text = " ".join(text.split())  # pasted text has no-break spaces
    if not _IN_WORDS.fullmatch(text):
        return None
    counts, working = dict.fromkeys(_UNITS, 0), False
    for count, works, unit in re.findall(_PART, text.lower()):
        if unit == "week":
            counts["day"] += int(count) * (5 if works else 7)
        else:
            counts[unit] += int(count)
        working |= bool(works)
    parts = [f"{count}{unit[0].upper()}" if count else "" for unit, count in counts.items()]
    date, time = "".join(parts[:3]), "".join(parts[3:])
    return f"P{date}{'T' * bool(time)}{time}" if date or time else "PT0S", working


def moment_in(node: Node) -> int:
    """For a value that is neither a duration nor a variable."""
    try:
        if not node.filled().lstrip("+-").isdecimal():
            return read_moment(node.filled())
    except ValueError:
        pass
    node.expected('a duration such as "3 days", a date such as 2030-12-31, or a $variable')


def in_words(duration: str, working: bool = False) -> str:
    """The duration as it is, if words cannot say exactly the same."""
    found = _XSD.fullmatch(duration)
    words = " ".join(
        f"{count} {'working ' * working}{unit}{'s' * (count != '1')}"
        for count, unit in zip(found.groups() if found else (), _UNITS, strict=False)
        if count
    )
    return words if duration_in(words) == (duration, working) else duration
