"""Finds case numbers in the index of `search_index`, for the queries that list cases and items."""

from collections.abc import Iterable, Iterator
from itertools import islice

from sqlalchemy import (
    ARRAY,
    BigInteger,
    ColumnElement,
    Connection,
    Integer,
    Subquery,
    Text,
    cast,
    func,
    literal,
    literal_column,
    or_,
    select,
    true,
)

from marina.core.search_terms import Content, Criterion, path_mark
from marina.store.search_index import BLOCK, search_terms

_FEW = 3000  # terms that are quicker to read than to look for, case by case
_READS_PER_LOOK_UP = 16  # terms that are read in the time that one case is checked
_ALL = 2**31 - 1
_MOST_BLOCKS = 32  # that are read at once
_BLOCKS_LISTED = 512
_FIRST_CHUNK, _LARGEST_CHUNK = 128, 2048

_TERMS = search_terms.c


def has_content(
    tenant_id: int, content: Content, number: ColumnElement[int], *of_term: ColumnElement[bool]
) -> list[ColumnElement[bool]]:
    """Returns the conditions that the case in the column `number` has this content.

    Only the terms that meet `of_term` count.
    Each row costs a look-up for each criterion. For a long list, see `narrowed_to_content`.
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


def rare_candidates(connection: Connection, tenant_id: int, content: Content) -> list[int] | None:
    """Lists a few cases that include all with this content, or None if no criterion is rare."""
    if not content:
        return None
    blocks = list(islice(_blocks(connection, tenant_id, None), _BLOCKS_LISTED + 1))
    if len(blocks) > _BLOCKS_LISTED:
        return None
    counts = _counts(connection, tenant_id, content, blocks)
    rarest = min(counts, key=counts.__getitem__)
    if counts[rarest] >= _FEW:
        return None
    found = _numbers(connection, tenant_id, rarest, blocks, _FEW)
    return None if found is None else sorted(found)


def narrowed_to_content(
    connection: Connection, tenant_id: int, content: Content, number: ColumnElement[int]
) -> list[ColumnElement[bool]]:
    """Like `has_content`, and if a criterion is rare, with a list of the cases to look at."""
    few = rare_candidates(connection, tenant_id, content)
    return [*([] if few is None else [number.in_(few)]), *has_content(tenant_id, content, number)]


def newest_candidates(
    connection: Connection, tenant_id: int, content: Content, before: int | None
) -> Iterator[list[int]]:
    """Yields ever longer lists of ever older cases, which include all with this content."""
    blocks = _blocks(connection, tenant_id, before)
    criteria, at_once, size = list(content.criteria), 1, _FIRST_CHUNK
    while some := list(islice(blocks, at_once)):
        if len(criteria) > 1:
            # Where the counts reach their limit, the order from fewer blocks stands.
            criteria.sort(key=_counts(connection, tenant_id, content, some).__getitem__)
        found = _numbers(connection, tenant_id, criteria[0], some, _ALL) or set()
        for criterion in criteria[1:]:
            if len(found) > _FIRST_CHUNK:
                most = len(found) * _READS_PER_LOOK_UP
                others = _numbers(connection, tenant_id, criterion, some, most)
                found = found if others is None else found & others
        numbers = sorted((one for one in found if before is None or one < before), reverse=True)
        while numbers:
            yield numbers[:size]
            numbers, size = numbers[size:], min(2 * size, _LARGEST_CHUNK)
        at_once = min(4 * at_once, _MOST_BLOCKS)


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


def _in_blocks(
    connection: Connection, tenant_id: int, criterion: Criterion, blocks: list[int], most: int
) -> Iterator[Subquery]:
    """Yields, for each range of a criterion, up to `most` of its terms' cases in these blocks."""
    for start, end in criterion:
        terms = select(_TERMS.number).where(
            _TERMS.tenant_id == tenant_id, _TERMS.term >= start, _TERMS.term < end
        )
        # Ordered, or PostgreSQL would scan the table in the hope of finding enough soon.
        terms = terms.order_by(_TERMS.block, _TERMS.term).limit(most)
        if connection.dialect.name != "postgresql":
            yield terms.where(_TERMS.block.in_(blocks)).subquery()
            continue
        # Block by block. For a list, PostgreSQL would sort all their terms or read all blocks.
        listed = func.unnest(literal(blocks, ARRAY(BigInteger))).table_valued("block")
        listed = listed.render_derived()
        one = terms.where(_TERMS.block == listed.c.block).lateral()
        yield select(one.c.number).join_from(listed, one, true()).limit(most).subquery()


def _counts(
    connection: Connection, tenant_id: int, content: Content, blocks: list[int]
) -> dict[Criterion, int]:
    """Counts each criterion's terms in these blocks, up to `_FEW` for each of its ranges."""

    def count(terms: Subquery) -> ColumnElement[int]:
        return select(func.count()).select_from(terms).scalar_subquery()

    ranges = (_in_blocks(connection, tenant_id, one, blocks, _FEW) for one in content.criteria)
    totals = (sum(map(count, rest), count(first)) for first, *rest in ranges)
    return dict(zip(content.criteria, connection.execute(select(*totals)).one(), strict=True))


def _numbers(
    connection: Connection, tenant_id: int, criterion: Criterion, blocks: list[int], most: int
) -> set[int] | None:
    """Returns the cases in these blocks that meet a criterion, or None past `most` terms."""
    found: set[int] = set()
    for terms in _in_blocks(connection, tenant_id, criterion, blocks, most):
        # As one text, which is several times quicker to fetch than rows.
        number = cast(terms.c.number, Text)
        listed = (connection.scalar(select(func.aggregate_strings(number, " "))) or "").split()
        if len(listed) == most:
            return None
        found.update(map(int, listed))
    return found
