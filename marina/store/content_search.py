"""Finds case numbers in the index of `search_index`, for the queries that list cases and items."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import msgspec
from sqlalchemy import (
    ARRAY,
    BigInteger,
    ColumnElement,
    CompoundSelect,
    Connection,
    Integer,
    Select,
    Text,
    cast,
    func,
    intersect,
    literal,
    literal_column,
    or_,
    select,
    true,
    union_all,
)

from marina.core.search_terms import Content, Criterion, Range, path_mark
from marina.store.search_index import BLOCK, search_terms
from marina.store.tables import items

_FEW = 3000  # terms that are quicker to read than to look for, case by case
_READS_PER_LOOK_UP = 100  # terms that are read in the time that one case is checked
_MOST_BLOCKS, _MOST_TERMS = 128, 40_000  # that are read at once, of the rarest criterion
_BLOCKS_LISTED = 512
_FIRST_CHUNK, _LARGEST_CHUNK = 128, 2048

_TERMS = search_terms.c

# Index ranges, each in the order of its case numbers, that hold all the rows which a search wants.
Among = Sequence[Select[int]]


def has_content(
    tenant_id: int, content: Content, number: ColumnElement[int], *of_term: ColumnElement[bool]
) -> list[ColumnElement[bool]]:
    """Returns the conditions that the case in the column `number` has this content.

    Only the terms that meet `of_term` count.
    Each row costs a look-up for each criterion. For a long list, see `rare_candidates`.
    """
    one = select(literal_column("1", Integer)).where(
        _TERMS.tenant_id == tenant_id, _TERMS.number == number, *of_term
    )
    # With a limit and not EXISTS, or PostgreSQL could make a join of it and read all the terms.
    one = one.correlate_except(search_terms).limit(literal_column("1"))
    return [
        or_(
            *(
                one.where(_TERMS.term >= start, _TERMS.term < end).scalar_subquery().is_not(None)
                for start, end in criterion
            )
        )
        for criterion in content.criteria
    ]


def is_word_within(paths: Iterable[str]) -> ColumnElement[bool]:
    """The condition that a word's term is from the reference, or from one of these paths."""

    def has(text: str) -> ColumnElement[bool]:  # not LIKE, which ignores capitals in SQLite
        return func.replace(_TERMS.term, text, "") != _TERMS.term

    return or_(~has(" "), *(has(path_mark(path)) for path in paths))


def rare_candidates(
    connection: Connection, tenant_id: int, content: Content, among: Among = ()
) -> list[int] | None:
    """Lists a few cases that include all wanted ones with this content, or else gives None."""
    if not content:
        return None
    blocks = list(islice(_blocks(connection, tenant_id, None), _BLOCKS_LISTED + 1))
    if len(blocks) > _BLOCKS_LISTED:
        return None
    sizes, _ = _sizes(connection, tenant_id, content, blocks)
    rarest = min(sizes, key=sizes.__getitem__)
    if sizes[rarest] < _FEW:
        return sorted(_numbers(connection, tenant_id, [rarest], blocks))
    if len(sizes) == 1 and not among:
        return None
    found = chain.from_iterable(_candidates(connection, tenant_id, content, iter(blocks), among))
    few = sorted(islice(found, _FEW))  # common words may be rare together
    return few if len(few) < _FEW else None


def rare_among_items(connection: Connection, tenant_id: int, content: Content) -> list[int] | None:
    """The `rare_candidates` for a list of work items."""
    with_items = select(items.c.number).where(items.c.tenant_id == tenant_id)
    return rare_candidates(connection, tenant_id, content, [with_items])


def newest_candidates(
    connection: Connection, tenant_id: int, content: Content, before: int | None, among: Among
) -> Iterator[list[int]]:
    """Yields ever longer lists of ever older cases, which include all wanted ones."""
    size, blocks = _FIRST_CHUNK, _blocks(connection, tenant_id, before)
    for found in _candidates(connection, tenant_id, content, blocks, among):
        numbers = sorted((one for one in found if before is None or one < before), reverse=True)
        while numbers:
            yield numbers[:size]
            numbers, size = numbers[size:], min(2 * size, _LARGEST_CHUNK)


def _candidates(
    connection: Connection, tenant_id: int, content: Content, blocks: Iterator[int], among: Among
) -> Iterator[set[int]]:
    """Yields, for ever more blocks at once, some cases that include all wanted ones.

    It begins with the two rarest criteria. A criterion is read only where that is quicker than
    to check the cases that are left.
    """
    at_once, waiting, selective, was_rare = 1, list[int](), list[Criterion](), False
    while waiting := waiting + list(islice(blocks, max(0, at_once - len(waiting)))):
        sizes, counted = _sizes(connection, tenant_id, content, waiting)
        # Words that go together, as in "de Wit", leave many cases. Keep to a pair that left few.
        first, *others = sorted(sizes, key=lambda one: sizes[one] / (4 if one in selective else 1))
        taken = max(1, len(waiting) * _MOST_TERMS // max(sizes[first], _MOST_TERMS))
        # A rare word may turn common, as a past year does. The page is then likely to fill there.
        turns_common, was_rare = was_rare and first in counted, first not in counted
        taken = counted[first] if turns_common else taken
        share, some, waiting = taken / len(waiting), waiting[:taken], waiting[taken:]
        at_once = min(4 * at_once, _MOST_BLOCKS)
        if not sizes[first]:
            continue
        # A word may be common only where few rows are wanted, as a past year is among open cases.
        most = min(_FEW, int(sizes[first] * share) // _READS_PER_LOOK_UP)
        if among and most > 1 and len(wanted := _wanted(connection, among, some, most)) < most:
            yield set(wanted)
            continue
        pair = [first]
        if others and not turns_common and _is_worth_reading(sizes[others[0]], sizes[first]):
            pair.append(others.pop(0))
        found = _numbers(connection, tenant_id, pair, some)
        selective = pair if len(found) < sizes[first] * share / 4 else selective
        for criterion in others:
            if _is_worth_reading(terms := sizes[criterion] * share, before := len(found)):
                found = _narrow(connection, tenant_id, found, criterion, terms / len(some))
                selective = [first, criterion] if len(found) < before / 4 else selective
        yield found


def _narrow(
    connection: Connection, tenant_id: int, found: set[int], criterion: Criterion, terms: float
) -> set[int]:
    """Drops the cases that fail a criterion of so many terms a block, in blocks with many cases."""
    cases = Counter(number // BLOCK for number in found)
    read = {block for block, count in cases.items() if terms <= count * _READS_PER_LOOK_UP}
    meeting = _numbers(connection, tenant_id, [criterion], list(read))
    return {number for number in found if number in meeting or number // BLOCK not in read}


def _wanted(connection: Connection, among: Among, blocks: list[int], most: int) -> Sequence[int]:
    """Lists the wanted rows from the last of these blocks to the first, up to `most` a range."""
    start, end = blocks[-1] * BLOCK, (blocks[0] + 1) * BLOCK
    numbers = ((one, one.selected_columns[0]) for one in among)
    some = (one.where(n >= start, n < end).order_by(n).limit(most) for one, n in numbers)
    return connection.scalars(union_all(*(select(one.subquery()) for one in some))).all()


def _is_worth_reading(terms: float, cases: int) -> bool:
    return cases > _FIRST_CHUNK and terms <= cases * _READS_PER_LOOK_UP


def _blocks(connection: Connection, tenant_id: int, before: int | None) -> Iterator[int]:
    """Yields the blocks that have terms, the newest first, with one index look-up for each."""
    highest = select(func.max(_TERMS.block).label("block")).where(_TERMS.tenant_id == tenant_id)
    start = highest if before is None else highest.where(_TERMS.block <= before // BLOCK)
    while True:
        found = start.cte("found", recursive=True)
        following = highest.where(_TERMS.block < found.c.block).scalar_subquery()
        found = found.union_all(select(following).where(found.c.block.is_not(None)))
        query = select(found.c.block).where(found.c.block.is_not(None)).limit(_BLOCKS_LISTED)
        yield from (blocks := connection.scalars(query).all())
        if len(blocks) < _BLOCKS_LISTED:
            return
        start = highest.where(_TERMS.block < blocks[-1])


def _in_range(
    connection: Connection, tenant_id: int, range_: Range, blocks: list[int]
) -> Select[int]:
    """Selects the cases that have a term in this range, as a part of a query for `_by_block`."""
    start, end = range_
    if connection.dialect.name == "postgresql":
        in_block = _TERMS.block == literal_column("listed.block")
    else:
        in_block = _TERMS.block.in_(blocks)
    return select(_TERMS.number).where(
        _TERMS.tenant_id == tenant_id, in_block, _TERMS.term >= start, _TERMS.term < end
    )


def _by_block(
    connection: Connection, query: Select[int] | CompoundSelect[int], blocks: list[int]
) -> Select[int]:
    """Has PostgreSQL run a query for each block. For a list, it would sort or read them all."""
    if connection.dialect.name != "postgresql":
        return select(query.subquery())
    listed = func.unnest(literal(blocks, ARRAY(BigInteger))).table_valued("block")
    one = query.lateral()
    return select(one).join_from(listed.render_derived("listed"), one, true())


def _sizes(
    connection: Connection, tenant_id: int, content: Content, blocks: list[int]
) -> tuple[dict[Criterion, int], dict[Criterion, int]]:
    """Counts each criterion's terms in these blocks, the newest first.

    Past `_FEW` in a range it estimates, from the number of blocks that those first ones fill.
    For such criteria it also gives the number of blocks that it counted in.
    """
    ranges = [(criterion, one) for criterion in content.criteria for one in criterion]
    counts = []
    for at, (_, range_) in enumerate(ranges):
        terms = _in_range(connection, tenant_id, range_, blocks)
        # Ordered, or PostgreSQL would scan the table in the hope of finding enough soon.
        terms = terms.order_by(_TERMS.block.desc(), _TERMS.term.desc()).limit(_FEW)
        number = _by_block(connection, terms, blocks).limit(_FEW).subquery().c.number
        place = literal_column(str(at), Integer)
        counts.append(select(place, func.count(), func.min(number), func.max(number)))
    sizes, counted = dict.fromkeys(content.criteria, 0), {}
    for at, count, lowest, highest in connection.execute(union_all(*counts)):
        if count == _FEW:
            filled = sum(lowest // BLOCK <= one <= highest // BLOCK for one in blocks)
            count = count * len(blocks) // filled
            counted[ranges[at][0]] = sum(one >= lowest // BLOCK for one in blocks)
        sizes[ranges[at][0]] += count
    return sizes, counted


def _numbers(
    connection: Connection, tenant_id: int, criteria: list[Criterion], blocks: list[int]
) -> set[int]:
    """Returns the cases in these blocks that meet all these criteria."""

    def meeting(criterion: Criterion) -> Select[int]:
        ranges = [_in_range(connection, tenant_id, one, blocks) for one in criterion]
        if is_postgresql:
            ranges = [one.order_by(_TERMS.term) for one in ranges]  # which keeps it to the index
        return select(union_all(*ranges).subquery()) if ranges[1:] else ranges[0]

    def fetch(query: Select[int]) -> list[int]:
        # As one text, which is several times quicker to fetch than rows.
        number = cast(query.subquery().c.number, Text)
        listed = connection.scalar(select(func.aggregate_strings(number, ",")))
        return msgspec.json.decode(f"[{listed or ''}]", type=list[int])

    if is_postgresql := connection.dialect.name == "postgresql":
        return set(fetch(_by_block(connection, intersect(*map(meeting, criteria)), blocks)))
    first, *others = (fetch(meeting(one)) for one in criteria)  # SQLite's INTERSECT is slower
    return set(first).intersection(*others)
