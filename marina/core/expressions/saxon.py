"""Full XQuery, by Saxon. Its cost has no bound, so a server calls all this only in the sandbox.

saxonche compiles a query anew on every run. So a query is wrapped in an inline function, which is
compiled once and then called. Only a query with a prolog cannot be wrapped.
"""

import os
import re
import secrets
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, Literal, TypeAlias

from marina.core.expressions.atoms import clock
from marina.core.limits import CASE_DATA_BYTES
from marina.core.refusals import Cause, Refusal

Form: TypeAlias = Literal["xml", "each", "truth", "text"]

# The defaults of Java's parser refuse data within Marina's limits: 100 levels, or 100,000 `&amp;`.
_PARSER_LIMITS = (
    "maxElementDepth",
    "maxGeneralEntitySizeLimit",
    "totalEntitySizeLimit",
    "elementAttributeLimit",
    "maxXMLNameLimit",
)
_SETTINGS = {
    "allowedProtocols": "none",
    "allow-external-functions": "false",
    # parse-xml() fetches a document's external entities, whatever protocols are allowed.
    "parserFeature?uri=http%3A//apache.org/xml/features/disallow-doctype-decl": "true",
    **{f"parserProperty?uri=jdk.xml.{limit}": str(CASE_DATA_BYTES) for limit in _PARSER_LIMITS},
}
_BASE_URI = "urn:marina:query"
_AS_XML = "map{'method':'xml','omit-xml-declaration':true()}"
# Each form is one string. Every item of `each` ends with the separator, which no item can hold,
# because a serializer writes a carriage return as a reference.
_FORMS: dict[Form, str] = {
    "xml": f"serialize((%s), {_AS_XML})",
    "each": f"string-join((%s) ! (serialize(., {_AS_XML}) || '&#13;'))",
    "truth": "string(boolean((%s)))",
    "text": "string-join(data((%s)), ' ')",
}
SEPARATOR = "\r"

# These could start a processor with settings of the query's choosing, or find one that does.
_BARRED = re.compile("transform|load-xquery-module|function-lookup")
_UNGUESSABLE = f"-{secrets.token_hex(8)}"
_CLOCK = re.compile(
    r"(?<![\w.\-])-?(?P<call>(?:Q\{[^{}]*+\}|(?!local:)\w[\w.\-]*+:|(?<!local:))"
    r"(?:current-(?P<type>dateTime|date|time)|implicit-timezone)\s*+(?:\(\s*+\)|#\s*+0))"
)
_CLOCK_TYPES = ("dateTime", "date", "time")
# Case data is untyped, so a date or a time can come only from a function of such a name, or a type.
_MAKES_TIME = re.compile(r"(?i:date|time|g(?:year|month|day))[\w-]{0,20}+\s*+[(#]|(?<![^\W\d])as\b")
_PROLOG = re.compile(r"(?>\s|\(:.*?:\))*+(?:declare|import|xquery)\s+[%a-z]", re.DOTALL)
_REASON = re.compile(r"^ {2}(\S+) {2}(.+)", re.MULTILINE | re.DOTALL)
_CACHED_DOCUMENT_CHARACTERS = 20_000

_implicit_timezone = "UTC"


def may_need_zone(text: str) -> bool:
    """Whether a query's result can depend on the implicit timezone."""
    return bool(_MAKES_TIME.search(text))


def fix_implicit_timezone(offset: int) -> None:
    """Sets the zone of values that have none. Call it before this process's first query."""
    global _implicit_timezone
    hours, minutes = divmod(abs(offset // 60_000), 60)
    _implicit_timezone = f"GMT{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}"


@cache
def processor() -> Any:
    import saxonche

    # Saxon has no setting for it. It takes the machine's zone, which it reads only once.
    own_zone, os.environ["TZ"] = os.environ.get("TZ"), _implicit_timezone
    try:
        saxon = saxonche.PySaxonProcessor(license=False)
        saxon.new_xquery_processor().run_query_to_string(query_text="implicit-timezone()")
    finally:
        del os.environ["TZ"]
        os.environ.update({} if own_zone is None else {"TZ": own_zone})
    for name, value in _SETTINGS.items():
        saxon.set_configuration_property(f"http://saxon.sf.net/feature/{name}", value)
    return saxon


def run(text: str, form: Form, document: str, now: int, offset: int = 0) -> str:
    """The query's result in the given form. A refusal holds only the reason."""
    from saxonche import PySaxonApiError

    try:
        small = len(document) <= _CACHED_DOCUMENT_CHARACTERS
        context = _recent_document(document) if small else _document(document)
        result: str = _compiled(text, form)(context, now, offset).head.get_string_value(
            encoding="UTF-8"
        )
    except PySaxonApiError as error:
        raise Refusal(Cause.INVALID, _reason(error)) from None
    check_size(result)
    return result


def check_size(result: str) -> None:
    if len(result) > CASE_DATA_BYTES // 4 and len(result.encode()) > CASE_DATA_BYTES:
        raise Refusal(Cause.LIMIT, f"Its result is larger than {CASE_DATA_BYTES:,} bytes.")


def syntax_error(text: str) -> str | None:
    """Why Saxon, in this process, cannot compile the query. None if it can."""
    if not text.strip():
        return "The query is empty."
    # Renaming a word throughout changes nothing, unless it calls a function that Saxon brings.
    reason = _compile_error(_BARRED.sub(rf"\g<0>{_UNGUESSABLE}", text))
    if reason and (barred := re.search(rf"[:}}]({_BARRED.pattern}){_UNGUESSABLE}[(#]", reason)):
        return f"The function {barred[1]}() is not available."
    return reason and reason.replace(_UNGUESSABLE, "")


@lru_cache(maxsize=1024)
def _compile_error(text: str) -> str | None:
    from saxonche import PySaxonApiError

    # The only way to compile a prolog is to run the query. An undeclared function at its end
    # stops it after compiling, and is reported only if nothing before it was wrong.
    prolog, stop = _PROLOG.match(text), f"end{_UNGUESSABLE}"
    try:
        _execute(f"{text}\n, local:{stop}()" if prolog else f"function($d) {{ $d ! ({text}\n) }}")
    except PySaxonApiError as error:
        reason = _reason(error)
        return None if "XPST0017" in reason and stop in reason else reason
    return None


def _clock_calls(text: str) -> list[re.Match[str]]:
    """Finds a query's calls for the current time and zone.

    To tell code from strings and comments, it tests whether a `^` before the call breaks the query.
    """
    return [
        found
        for found in _CLOCK.finditer(text)
        if syntax_error(f"{text[: found.start()]}^{text[found.start() :]}")
    ]


def _readings(now: int, offset: int) -> str:
    return " ".join(clock(kind, now, offset) for kind in _CLOCK_TYPES)


def _with_clock(text: str, calls: list[re.Match[str]], now: str) -> str:
    for call in reversed(calls):
        kind = call["type"] or "dateTime"
        value = f"xs:{kind}(tokenize({now})[{_CLOCK_TYPES.index(kind) + 1}])"
        value = value if call["type"] else f"timezone-from-dateTime({value})"
        value = f"(function() {{ {value} }})" if call[0].endswith("0") else value
        text = f"{text[: call.start('call')]} {value}{text[call.end() :]}"
    return text


@lru_cache(maxsize=1024)
def _compiled(text: str, form: Form) -> Callable[[Any, int, int], Any]:
    if reason := syntax_error(text):
        raise Refusal(Cause.INVALID, reason)
    calls = _clock_calls(text)
    if _PROLOG.match(text):
        finish = _function("$result", _FORMS[form] % "$result")

        def run_afresh(context: Any, now: int, offset: int) -> Any:
            result = _execute(_with_clock(text, calls, f"'{_readings(now, offset)}'"), context)
            return finish.call([processor().empty_sequence() if result is None else result])

        return run_afresh
    body = _FORMS[form] % f"$marina-data ! ({_with_clock(text, calls, '$marina-now')}\n)"
    if not calls:
        timeless = _function("$marina-data", body)
        return lambda context, now, offset: timeless.call([context])
    timed = _function("$marina-data, $marina-now", body)
    return lambda context, now, offset: timed.call(
        [context, processor().make_string_value(_readings(now, offset))]
    )


def _function(parameters: str, body: str) -> Any:
    return _execute(f"function({parameters}) {{ {body} }}").head.get_function_value()


def _execute(text: str, context: Any = None) -> Any:
    query = processor().new_xquery_processor()
    query.set_query_base_uri(_BASE_URI)
    if context is not None:
        query.set_context(xdm_item=context)
    return query.run_query_to_value(query_text=text, encoding="UTF-8")


def _document(xml: str) -> Any:
    return processor().parse_xml(xml_text=xml, encoding="UTF-8")


_recent_document = lru_cache(maxsize=16)(_document)


def _reason(error: Exception) -> str:
    """Saxon's message without its position, which is one in the wrapped query."""
    found = _REASON.search(str(error))
    reason = f"{found[2].strip()} ({found[1]})" if found else str(error)
    return " ".join(reason.split())[:400].rstrip(".") + "."
