import gzip
import time
from email.utils import formatdate

import pytest

from marina_router.outbound import Response

XML = '<?xml version="1.0" encoding="ISO-8859-1"?><name>Zoë</name>'


def response(body=b"", **headers):
    named = {name.replace("_", "-").encode(): value.encode() for name, value in headers.items()}
    return Response(200, body, headers=named)


@pytest.mark.parametrize(
    ("text", "encoding", "content_type"),
    [
        ("Zoë", "utf-8", "application/json"),
        ("Zoë", "utf-8-sig", ""),
        ("Zoë", "latin-1", 'text/plain;Charset="ISO-8859-1"'),
        ("€ 5", "cp1252", "text/plain; charset=windows-1252"),
        ("Zoë", "utf-16", "text/plain; charset=utf-16"),
        (XML, "latin-1", "application/xml"),
        (XML, "utf-8", "application/xml; charset=utf-8"),
    ],
)
def test_a_body_is_read_in_its_declared_charset(text, encoding, content_type):
    assert response(text.encode(encoding), content_type=content_type).text(100) == text


def test_a_compressed_body_is_read():
    assert response(gzip.compress(b"ok"), content_encoding="gzip").text(100) == "ok"


@pytest.mark.parametrize(
    ("unreadable", "cause"),
    [
        (response(b"Zo\xeb"), "not UTF-8"),
        (response(b"ok", content_type="text/plain; charset=punycode"), "unknown charset"),
        (response(b"ok", content_encoding="br"), "Content-Encoding 'br'"),
        (response(gzip.compress(bytes(1000)), content_encoding="gzip"), "100 bytes at most"),
        (response(gzip.compress(b"ok")[:-3], content_encoding="gzip"), "whole"),
    ],
)
def test_a_body_that_is_not_text_is_refused_with_the_cause(unreadable, cause):
    with pytest.raises(ValueError, match=cause):
        unreadable.text(100)


def test_retry_after_is_seconds_or_a_date_and_an_hour_at_most():
    asked = {"120": 120, "9" * 400: 3600, "": 0, "soon": 0, "-1": 0, "nan": 0}
    assert {text: response(retry_after=text).retry_after for text in asked} == asked
    assert 500 < response(retry_after=formatdate(time.time() + 600, usegmt=True)).retry_after <= 600
