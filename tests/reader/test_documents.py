import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marina.core.documents import (
    FORBIDDEN_CHARACTER,
    escape,
    join_values,
    parse,
    quote,
    split_values,
)
from marina.core.refusals import Cause, Refusal


def test_values_are_split_without_comments_prefixes_or_cdata():
    document = '<p:N xmlns:p="u">\n <p:a>1<!-- x -->2</p:a><?pi?> <p:b><![CDATA[<]]></p:b></p:N>'
    assert split_values(document) == ("N", {"a": "<a>12</a>", "b": "<b>&lt;</b>"})
    assert split_values('<N><a xmlns="u"><b/></a></N>')[1] == {"a": "<a><b/></a>"}


@pytest.mark.parametrize(
    ("document", "reason"),
    [
        ("", "empty"),
        ("<N><a/><a/></N>", "<a> is given more than once"),
        ("<N><a/>lost</N>", 'has the text "lost"'),
        ("<N>\n<a></N>", "not well-formed at line 2"),
        ("<N>\ud800</N>", "not in the encoding"),
        ("<N>\n<a>Zoë</a></N>".encode("cp1252"), "line 2 is not in the encoding.*Save it as UTF-8"),
        (b'<?xml version="1.0" encoding="utf-16"?><N/>', "not in the encoding"),
        ('<!DOCTYPE N [<!ENTITY e "x">]><N>&e;</N>', "DOCTYPE"),
        ("<!DOCTYPE N><N/>".encode("utf-16"), "DOCTYPE"),
    ],
)
def test_a_bad_document_is_refused_with_its_reason(document, reason):
    with pytest.raises(Refusal, match=reason):
        split_values(document)


def test_an_external_entity_is_never_read(tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("<unclosed")
    with pytest.raises(Refusal, match="DOCTYPE"):
        parse(f'<!DOCTYPE N [<!ENTITY e SYSTEM "{secret.as_uri()}">]><N>&e;</N>')


def test_size_and_depth_have_limits():
    assert parse("<a>" * 199 + "<a/>" + "</a>" * 199).tag == "a"
    for document in "<a>" * 200 + "<a/>" + "</a>" * 200, "<a>" * 5000, f"<a>{'é' * 3_000_000}</a>":
        with pytest.raises(Refusal) as caught:
            parse(document)
        assert caught.value.cause is Cause.LIMIT


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.text(st.sampled_from("&<>]\"' \r\n\t\x00\x1f\ud800\uffffaé😀"), max_size=12))
def test_any_text_stays_text(text):
    root = parse(join_values("N", {"a": f'<a b="{quote(text)}">{escape(text)}</a>'}, {"c": text}))
    kept = FORBIDDEN_CHARACTER.sub("\ufffd", text)
    assert (root.get("c"), root[0].get("b"), root[0].text or "") == (kept, kept, kept)
