"""Templates, typesetting and the format of mail, without a fleet."""

import random

import pypdfium2
import pytest

from marina.core.notations.files import read_model
from marina.core.refusals import Refusal
from marina.core.templates import Filler, paths_in
from marina_router.mail_server import checked_address, parse_mail_server
from marina_router.services.letters import fill_letter, typeset
from marina_router.services.mail.message import Mail, read_mail, write_mail


def characters_of(text, template="{a}"):
    """Each character of a letter's text, with its left and right edge."""
    paragraphs = fill_letter(template, Filler({"a": f"<a>{text}</a>"}, {}))
    page = pypdfium2.PdfDocument(typeset("-", "Test", paragraphs))[0].get_textpage()
    found = [(page.get_text_range(n, 1), page.get_charbox(n)) for n in range(page.count_chars())]
    return [(character, box[0], box[2]) for character, box in found if character.isalnum()]


@pytest.mark.parametrize("name", ["Şükrü Łukasz Nguyễn", "Ελένη Олена", "გიორგი"])
def test_a_name_comes_out_as_it_was_typed(name):
    assert "".join(one[0] for one in characters_of(name)) == name.replace(" ", "")


@pytest.mark.parametrize("name", ["שרה", "سعد"])
def test_right_to_left_text_runs_from_the_right_and_moves_nothing_else(name):
    placed = sorted(characters_of(f"\u202e{name}", "To {a}, 12 x"), key=lambda one: one[1])
    assert "".join(one[0] for one in placed) == f"To{name[::-1]}12x"


def test_a_long_word_stays_on_the_page():
    placed = characters_of("W" * 300)
    assert len(placed) == 300 and max(one[2] for one in placed) < 595


def test_a_character_that_no_font_has_is_refused():
    with pytest.raises(Refusal, match="No font has"):
        characters_of("a \u0378")


def test_a_template_takes_fields_lists_and_choices():
    values = {"a": "<a><b>{c}</b><l>1</l><l>2</l></a>", "c": "<c>false</c>"}
    assert Filler(values, {}).fill("{{{a.b}}} {a.l} {c ? yes | no}") == "{{c}} 1\n2 no"
    with pytest.raises(Refusal, match="more than 100,000"):
        Filler({"a": f"<a>{'x' * 1000}</a>"}, {}).fill("{a}" * 101)


def test_any_zero_takes_a_choices_second_text():
    def chosen(value):
        return Filler({"a": f"<a>{value}</a>"}, {}).fill("{a ? some | none}")

    assert set(map(chosen, ("", "0", "0.00", "-0.0", ".0", "0.", "0.0E0"))) == {"none"}
    assert set(map(chosen, ("0.01", "10", "100.00", ".", "-", "0 trees"))) == {"some"}


@pytest.mark.parametrize(
    ("template", "lines"),
    [
        ("{yes ? Pay {fee}. | Nothing.} {{{no ? x | {fee}}}}", ["Pay {no}. {{no}}"]),
        ("{yes ? a {yes ? b {no ? c | {fee}} | d} | e}", ["a b {no}"]),
        ("{yes ? {no ? a | b}, c | {yes ? d | e}}", ["b, c"]),
        ("{yes ?\n# Granted\nPay {\nfee\n}\n| Refused}\nBye", ["Granted", "Pay {no}", "Bye"]),
    ],
)
def test_a_choice_may_hold_values_lines_and_choices(template, lines):
    values = {"yes": "<yes>true</yes>", "no": "<no>false</no>", "fee": "<fee>{no}</fee>"}
    assert set(paths_in(template)) <= set(values)
    assert [one.text for one in fill_letter(template, Filler(values, {}))] == lines


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("{role: Clerk, public_status: '{nmae ? a {name} | b}'}", "names {nmae}"),
        ("{role: Clerk, public_status: '{name ? a | {nmae}}'}", "names {nmae}"),
        ("{role: Clerk, public_status: 'Dear {name, hello'}", "has no partner"),
        (f"{{role: Clerk, public_status: '{'{name ? ' * 4}{{name}}{' | a}' * 4}'}}", "three deep"),
        ("{mail: a@b.org, subject: '{nmae}', text: Hi}", 'no variable "nmae"'),
        ("{mail: a@b.org, subject: '{name.first}', text: Hi}", "no such variable or field"),
        ("{mail: a@b.org, subject: '{open(1)}', text: Hi}", "is not a placeholder"),
        ("{mail: a@b.org, text: Hi}", 'needs the setting "subject"'),
        ("{mail: a@b.org, subject: Hi, text: Hi, attach: name}", "not an input with a file"),
        ("{letter: Hi}", "exactly one file"),
        ("{role: Clerk, public_status: '{nmae}'}", "no such variable or field"),
    ],
)
def test_an_upload_finds_a_mistake_in_a_template(task, message):
    with pytest.raises(Refusal) as refused:
        read_model(f"model: m\ninput: {{name: text}}\ntasks:\n  A: {task}".encode())
    assert message in " ".join([refused.value.message, *(f.message for f in refused.value.faults)])


def test_any_subject_and_text_come_back_as_they_were():
    chance = random.Random(1)
    pieces = ["a", "é", "李", " ", "\r\n", "\nBcc: x@y.org", "=?utf-8?b?Cg==?=", '"', ".", "x" * 70]
    for _ in range(300):
        text = "".join(chance.choices(pieces, k=chance.randrange(1, 4)))
        mail = Mail(id="1", to=["a@b.org"], subject=text, text=text, files=[("é.pdf", b"\0\n")])
        content = write_mail(mail, text, "c@d.org")
        back = read_mail("1", content)
        assert content.isascii() and b"\nBcc" not in content
        assert (back.subject, back.to, back.files) == (" ".join(text.split()), mail.to, mail.files)
        assert back.text.replace("\r", "") == text.replace("\r", "")


def test_addresses_and_the_operators_server_are_checked():
    assert checked_address(" O'Neil@Bücher.Example ") == "O'Neil@xn--bcher-kva.example"
    assert "secret" not in repr(parse_mail_server("smtps://jo:secret@host", "a@b.org"))
    for url, sender in (("http://host", "a@b.org"), ("smtp://host:x", "a@b.org"), ("smtp://h", "")):
        with pytest.raises(Refusal):
            parse_mail_server(url, sender)
