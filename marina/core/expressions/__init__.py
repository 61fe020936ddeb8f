"""Evaluates a model's XQuery on `<root>values…</root>`: compiled if it can be, else by Saxon.

`values` is the variables by name, or a whole document as text.
"""

import re
from contextlib import suppress
from functools import lru_cache

from marina.core.documents import join_values
from marina.core.expressions import saxon
from marina.core.expressions.atoms import SPACE, NeedsSaxon, as_text
from marina.core.expressions.compiler import compile_query
from marina.core.expressions.paths import ANY, RootPath, VariablePath
from marina.core.expressions.saxon import syntax_error
from marina.core.expressions.scope import Item, Scope
from marina.core.expressions.tree import Constructor, Expression, as_xml
from marina.core.expressions.variable_usage import variables_read
from marina.core.limits import CASE_DATA_BYTES
from marina.core.model import Query, Values
from marina.core.refusals import Cause, Fault, Refusal
from marina.core.step_context import InZone, StepContext

__all__ = ["evaluate", "evaluate_each", "holds", "number", "reads", "syntax_error"]

_WHOLE_NUMBER = re.compile(r"([+-]?[0-9]{1,18})(?:\.0*)?")
_SURELY_SMALL = CASE_DATA_BYTES // 4
_QUOTED_CHARACTERS = 120


def evaluate(query: Query, root: str, values: Values | str, context: StepContext) -> str:
    """Evaluates a query to XML text. A constructed element without content is written `<a/>`."""
    prepared: _Prepared = query.compiled or _prepare(query)
    if prepared.copy is not None:
        element, path = prepared.copy
        inner = path.cut_out(root, values)
        if inner is not None and len(inner) <= _SURELY_SMALL:
            return element.around(inner)
    try:
        xml = prepared.expression.content(Scope(root, values, context))
        saxon.check_size(xml)
    except NeedsSaxon:
        return _ask_saxon(query, "xml", root, values, context)
    except Refusal as refusal:
        raise _with_query_context(query, refusal) from None
    return xml


def evaluate_each(query: Query, root: str, values: Values | str, context: StepContext) -> list[str]:
    """Each item of the result as XML text."""
    scope = Scope(root, values, context)
    try:
        items = [as_xml(item, scope) for item in _prepare(query).expression.items(scope)]
        saxon.check_size("".join(items))
    except NeedsSaxon:
        return _ask_saxon(query, "each", root, values, context).split(saxon.SEPARATOR)[:-1]
    except Refusal as refusal:
        raise _with_query_context(query, refusal) from None
    return items


def holds(query: Query, root: str, values: Values | str, context: StepContext) -> bool:
    """Evaluates a predicate to its effective boolean value.

    A path is true if it finds a node, even one that says false.
    """
    try:
        return _prepare(query).expression.truth(Scope(root, values, context))
    except NeedsSaxon:
        return _ask_saxon(query, "truth", root, values, context) == "true"
    except Refusal as refusal:
        raise _with_query_context(query, refusal) from None


def number(query: Query, root: str, values: Values | str, context: StepContext) -> int:
    try:
        text = " ".join(
            map(as_text, _prepare(query).expression.atoms(Scope(root, values, context)))
        )
    except NeedsSaxon:
        text = _ask_saxon(query, "text", root, values, context)
    except Refusal as refusal:
        raise _with_query_context(query, refusal) from None
    if whole := _WHOLE_NUMBER.fullmatch(text.strip(SPACE)):
        return int(whole[1])
    found = f'"{text[:40]}"' if text else "nothing"
    raise _with_query_context(
        query, Refusal(Cause.INVALID, f"It must give a whole number, but gave {found}.")
    )


def reads(query: Query, root: str) -> frozenset[str] | None:
    """The variables that the query may read, or None if it may read any."""
    prepared = _prepare(query)
    if root not in prepared.reads:
        prepared.reads[root] = _find_reads(query.text, prepared.paths, root)
    return prepared.reads[root]


class _Uncompiled(Expression):
    def items(self, scope: Scope) -> list[Item]:
        raise NeedsSaxon


class _Prepared:
    """What `Query.compiled` holds."""

    __slots__ = ("copy", "expression", "needs_zone", "paths", "reads")

    def __init__(self, text: str) -> None:
        self.expression, self.paths = _compile(text)
        self.needs_zone = saxon.may_need_zone(text)
        # Most mappings are `<a>{/Net/x/text()}</a>` or the like, and need no scope.
        self.copy: tuple[Constructor, VariablePath] | None = None
        match self.expression:
            case Constructor(parts=[VariablePath() as path]) as element:
                self.copy = element, path
        self.reads: dict[str, frozenset[str] | None] = {}

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """Pickles as None, so that the cache is not sent along with its specification."""
        return type(None), ()


def _prepare(query: Query) -> _Prepared:
    prepared: _Prepared | None = query.compiled
    if prepared is None:
        prepared = query.compiled = _Prepared(query.text)
    return prepared


# Models repeat their mappings, and tenants load the same models.
_compile_shared = lru_cache(maxsize=2048)(compile_query)


def _compile(text: str) -> tuple[Expression, list[RootPath | VariablePath] | None]:
    with suppress(NeedsSaxon):
        return _compile_shared(text) if len(text) < 500 else compile_query(text)
    return _Uncompiled(), None


def _find_reads(
    text: str, paths: list[RootPath | VariablePath] | None, root: str
) -> frozenset[str] | None:
    if paths is None:
        return variables_read(text, root)
    entering = [path for path in paths if path.root in (root, ANY)]
    named = [path.variable for path in entering if isinstance(path, VariablePath)]
    return frozenset(named) if len(named) == len(entering) else None


def _ask_saxon(
    query: Query, form: saxon.Form, root: str, values: Values | str, context: StepContext
) -> str:
    if not isinstance(values, str):
        wanted = reads(query, root)
        if wanted is not None:
            values = {name: xml for name, xml in values.items() if name in wanted}
        values = join_values(root, values)
    try:
        offset = context.calendar.offset(context.now)
        run = InZone(saxon.run, offset) if _prepare(query).needs_zone else saxon.run
        return context.offload(run, query.text, form, values, context.now, offset)
    except Refusal as refusal:
        raise _with_query_context(query, refusal) from None


def _with_query_context(query: Query, refusal: Refusal) -> Refusal:
    text = " ".join(query.text.split())
    if len(text) > _QUOTED_CHARACTERS:
        text = text[:_QUOTED_CHARACTERS] + "…"
    where = f" at line {query.line}" if query.line else ""
    message = f"The query `{text}`{where} failed. {refusal.message}"
    return Refusal(refusal.cause, message, (Fault(message, line=query.line),))
