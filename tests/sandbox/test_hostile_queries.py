import socket

import pytest

from marina.core.expressions import evaluate
from marina.core.model import Query
from marina.core.refusals import Cause, Refusal
from marina.core.step_context import StepContext
from marina.runtime.sandbox import blocking_offload

SECRET = "s3cr3t-value"
READERS = [
    "doc('URI')",
    "unparsed-text('URI')",
    "unparsed-text-lines('URI')",
    "json-doc('URI')",
    "collection('URI')",
    "uri-collection('URI')",
    "<a>{doc-available('URI')[.] ! $secret, unparsed-text-available('URI')[.] ! $secret}</a>",
    """parse-xml('<!DOCTYPE a [<!ENTITY e SYSTEM "URI">]><a>&amp;e;</a>')""",
    """parse-xml('<!DOCTYPE a SYSTEM "URI"><a/>')""",
    """parse-xml('<!DOCTYPE a [<!ENTITY % e SYSTEM "URI"> %e;]><a/>')""",
    """parse-xml('<a xmlns:i="http://www.w3.org/2001/XInclude"><i:include href="URI"/></a>')""",
    "import module namespace m = 'urn:m' at 'URI'; 1",
    "import schema namespace m = 'urn:m' at 'URI'; 1",
    "load-xquery-module('urn:m', map{'location-hints': 'URI'})",
    "transform(map{'stylesheet-location': 'URI'})?output",
    "declare option output:parameter-document 'URI'; 1",
]


@pytest.fixture(scope="module")
def offload():
    with pytest.MonkeyPatch.context() as patch, blocking_offload() as offload:
        patch.setenv("MARINA_EXAMPLE", SECRET)
        yield offload


def ask(offload, text):
    return evaluate(Query(text), "N", {}, StepContext(0, offload))


def told(offload, text):
    try:
        return ask(offload, text.replace("$secret", "'s3cr3t' || '-value'"))
    except Refusal as refusal:
        return refusal.message.partition("` failed.")[2]


@pytest.mark.parametrize("reader", READERS)
def test_a_query_reads_no_file(offload, reader, tmp_path):
    file = tmp_path / "private.xml"
    file.write_text(f"<private>{SECRET}</private>")
    for uri in (file.as_uri(), str(file)):
        present = told(offload, reader.replace("URI", uri))
        absent = told(offload, reader.replace("URI", uri.replace("private", "missing")))
        assert SECRET not in present and present == absent.replace("missing", "private")


@pytest.mark.parametrize("reader", READERS)
def test_a_query_calls_no_url(offload, reader):
    with socket.create_server(("127.0.0.1", 0)) as server:
        told(offload, reader.replace("URI", f"http://127.0.0.1:{server.getsockname()[1]}/a"))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_query_learns_nothing_of_its_surroundings_and_prints_nothing(capfd, offload):
    text = "environment-variable('MARINA_EXAMPLE'), available-environment-variables()"
    assert ask(offload, text) == ""
    assert ask(offload, "trace(static-base-uri(), 'noise')") == "urn:marina:query"
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "text",
    [
        "transform(map{})",
        "fn:transform (: a comment :) (map{})",
        "map{} => Q{http://www.w3.org/2005/xpath-functions}transform()",
        "transform#1(map{})",
        "function-lookup(xs:QName('fn:trans' || 'form'), 1)",
        "declare namespace local = 'http://www.w3.org/2005/xpath-functions'; local:transform(1)",
        "declare function local:f() { transform(map{}) }; local:f()",
        "declare variable $v := transform(map{}); $v",
        "1) }, transform(map{}), function($d) { (1",
    ],
)
def test_a_query_cannot_start_a_processor_with_its_own_settings(offload, text):
    with pytest.raises(Refusal):
        ask(offload, text)
    assert "not available" in told(offload, text) or "XQST" in told(offload, text)


@pytest.mark.parametrize(
    "text",
    [
        "declare function local:f($n) { local:f($n + 1) }; local:f(0)",
        "array:size(array { (1 to 2000000000) ! <a>{string-join((1 to 999) ! 'hungry')}</a> })",
    ],
)
def test_a_query_that_loops_or_eats_memory_is_stopped(offload, text):
    with pytest.raises(Refusal, match="was stopped") as refused:
        ask(offload, text)
    assert refused.value.cause is Cause.LIMIT
    assert ask(offload, "abs(-1)") == "1"
