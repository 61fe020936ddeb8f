"""Merges two changes that were made to one XML value, neither knowing of the other."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from copy import deepcopy
from decimal import Decimal
from difflib import SequenceMatcher

from marina.core.documents import Element, parse, serialize
from marina.core.refusals import Cause, Refusal

_MOST_PAIRINGS = 30_000
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?", re.ASCII)
_UTC = re.compile(r"(?<=:\d\d)(\.0+)?[+-]00:00$|(?<=:\d\d)\.0+(Z)$")
_EMPTY = ("", ())
_TRUTHS = {"true": Decimal(1), "false": Decimal(0)}


def merge(base: str, earlier: str, later: str) -> str:
    """Merges three ways: `later`, with the changes of `earlier` where `later` equals `base`."""
    if later == base and later.partition(">")[0] == earlier.partition(">")[0]:
        return earlier
    if earlier in (base, later):
        return later
    target = parse(later)
    _merge(parse(base), parse(earlier), target)
    return serialize(target)


def same(one: str, other: str) -> bool:
    """Whether two elements have the same content."""
    return one == other or _content(parse(one)) == _content(parse(other))


def _normalized(text: str | None) -> object:
    """Normalises a text for comparison.

    Forms and JSON keep a value but not its spelling: 48000.0 comes back as 48000.
    """
    words = " ".join((text or "").split())
    if _NUMBER.fullmatch(words):
        return Decimal(words)
    return _TRUTHS.get(words, _UTC.sub("Z", words))


def _content(element: Element, read: Callable[[str], object] = str) -> object:
    children = tuple(
        (child.tag, frozenset(child.items()), _content(child, read), (child.tail or "").strip())
        for child in element
    )
    return read((element.text or "").strip() if children else element.text or ""), children


def _is_untouched(base: Element, later: Element) -> bool:
    unticked = later.text == "false" and _content(base) == _EMPTY  # a form's empty boolean
    return unticked or _content(later, _normalized) == _content(base, _normalized)


def _is_text(element: Element) -> bool:
    return any((text or "").strip() for text in (element.text, *(c.tail for c in element)))


def _merge(base: Element, earlier: Element, later: Element) -> None:
    for name in sorted({*base.keys(), *earlier.keys()}):
        old, value = base.get(name), earlier.get(name)
        if value != old and _normalized(later.get(name)) == _normalized(old):
            if value is None:
                later.attrib.pop(name, None)
            else:
                later.set(name, value)
    if _content(earlier) == _content(base):
        return
    if len(later) and not any(map(_is_text, (base, earlier, later))):
        _merge_children(list(base), list(earlier), later)
    elif _is_untouched(base, later):
        later.text, later[:] = earlier.text, [deepcopy(child) for child in earlier]


def _merge_children(base: list[Element], earlier: list[Element], parent: Element) -> None:
    later = list(parent)
    counts = (Counter(child.tag for child in side) for side in (base, earlier, later))
    repeating: set[object] = {tag for count in counts for tag in count if count[tag] > 1}
    in_earlier, in_later = _pair(base, earlier, repeating), _pair(base, later, repeating)
    for old in base:
        kept = in_later.get(old)
        if kept is not None and old not in in_earlier and _is_untouched(old, kept):
            parent.remove(kept)
    origins = {new: old for old, new in in_earlier.items()}
    known = set(in_later.values())
    added = {_key(child, repeating): child for child in later if child not in known}
    previous = None
    for child in earlier:
        if child in origins:
            own = in_later.get(origins[child])
            if own is not None:
                _merge(origins[child], child, own)
            elif _content(origins[child]) != _EMPTY or _content(child) == _EMPTY:
                continue  # `later` has removed it
        elif (own := added.pop(_key(child, repeating), None)) is not None:
            _merge(child.makeelement(child.tag), child, own)
        if own is None:
            own = deepcopy(child)
            if previous is None:
                parent.insert(0, own)
            else:
                previous.addnext(own)
        previous = own


def _key(child: Element, repeating: set[object]) -> object:
    """The key by which children are matched: a field's name, or the content of a list's entry."""
    if child.tag in repeating:
        return child.tag, frozenset(child.items()), _content(child, _normalized)
    return child.tag


def _pair(old: list[Element], new: list[Element], repeating: set[object]) -> dict[Element, Element]:
    """What has become of each old child. Entries that were edited are paired by position."""
    before, after = ([_key(child, repeating) for child in side] for side in (old, new))
    if len(old) == len(new) and Counter(before) != Counter(after):
        moved = {a for b, a in zip(before, after, strict=True) if a != b}
        if moved.isdisjoint(before) and all(o.tag == n.tag for o, n in zip(old, new, strict=True)):
            return dict(zip(old, new, strict=True))
    pairs: dict[Element, Element] = {}
    start, end, last = 0, len(old), len(new)
    while start < min(end, last) and before[start] == after[start]:
        pairs[old[start]] = new[start]
        start += 1
    while start < min(end, last) and before[end - 1] == after[last - 1]:
        end, last = end - 1, last - 1
        pairs[old[end]] = new[last]
    old, new = old[start:end], new[start:last]
    blocks = _differences(before[start:end], after[start:last])
    for _, start, end, first, last in blocks:
        candidates = zip(old[start:end], new[first:last], strict=False)
        pairs |= {one: other for one, other in candidates if one.tag == other.tag}
    return pairs


def _differences(
    before: list[object], after: list[object]
) -> Sequence[tuple[str, int, int, int, int]]:
    """Diffs two lists of keys, and refuses if that would take too long.

    The time this takes grows with the ways in which equal entries could be paired.
    """
    counts = Counter(after)
    if sum(counts[key] for key in before) > len(before) + _MOST_PAIRINGS:
        raise Refusal(
            Cause.CONFLICT,
            "A long list with many equal entries was both corrected and changed in work under"
            " way. The two changes cannot be told apart, so neither is applied over the other.",
        )
    return SequenceMatcher(None, before, after).get_opcodes()
