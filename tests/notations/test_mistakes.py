"""A mistake in a model's text is refused with its line and its cure."""

import pytest

from marina.core.notations.files import check_model, read_model
from marina.core.refusals import Cause, Refusal
from testbed.corpus import ROOT

HEAD = "model: m\ninput: {cost: decimal, name: text}\ntasks:\n  A:\n"


def refusal_of(document):
    with pytest.raises(Refusal) as caught:
        check_model(document)
    return caught.value


@pytest.mark.parametrize(
    ("rest", "line", "words"),
    [
        ("    raeds: [cost]", 5, 'Did you mean "reads"?'),
        ("    reads: [cots]", 5, 'Did you mean "cost"?'),
        ("    reads: cost, name", 5, "in brackets"),
        ("    role: a\n    role: b", 6, "already at line 5"),
        ("  A:", 5, "already at line 4"),
        ("\trole: a", 5, "tab"),
        ("\xa0\xa0  role: a", 5, "no-break spaces"),
        ("    role:\xa0a", 5, "no-break spaces"),
        ("```", 5, "Markdown"),
        ("    description: Note: this", 5, "in quotes"),
        ("    reads: [cost\n    role: a\n  B:", 5, "Close the bracket"),
        ("    role: 'a\n  B:", 5, "Close the quote"),
        ("    role: a\n   name: b", 6, "indented like"),
        ("    role: \x01", 5, "control character"),
        ("    role: *all", 5, "in quotes"),
        ("    role: !!python/object:os.system x", 5, "as a tag"),
        ("    reads: {name: {label: One, two more}}", 5, "comma"),
        ("    next: Bb\n  Bob:", 5, 'Did you mean "Bob"?'),
        ("    next: {end: cost > 1}", 5, '"otherwise"'),
        ("    next:\n      B: cost > '1'\n      end: otherwise\n  B:", 6, "a number meets text"),
        ("    next:\n      B: cost\n      end: otherwise\n  B:", 6, "Compare it"),
        ("    next:\n      B: cost > 1 && cost < 3\n      end: otherwise\n  B:", 6, 'Write "and"'),
        ("    next:\n      B: /M/cost >\n      end: otherwise\n  B:", 6, "not a valid query"),
        ("    next: [B, C]\n  B: {next: D}\n  C:\n  D:", 8, '"join: all"'),
        ("    next: end\n  B:", 6, 'No path leads from "start" to the task "B"'),
        ("    next: {B: cost > 1, end: else}\n  B:", 5, 'Write "otherwise"'),
        ("    next: {B: cost > 1, end: Otherwise}\n  B:", 5, 'Write "otherwise"'),
        ("    http: GET https://example.org/${name}", 5, "Write {name}"),
        ("    reads: {note: {text: 'Pay ${cost}'}}", 5, "{'$'}{cost}"),
        ("  B: {role: Desk, Mayor}", 5, "needs brackets"),
        ("    join: and", 5, "all, any, started"),
        ("    timer: 14", 5, '"3 days"'),
        ("    due: soon", 5, '"3 days"'),
        ("    not_by: Nobody", 5, "There is no task"),
        ("    key: cost", 5, '"receive"'),
        ("    http: example", 5, "GET"),
        ("    wait: 1 day\n    receive: x", 6, "two tasks"),
        ("    with: {'a b': c}", 5, "cannot be a name"),
        ("    for_each: x in name", 5, "not a list"),
        ("variables:\n  x: strng", 6, "There is no type"),
        ("variables:\n  x: integer = many", 6, "does not fit"),
        ("variables:\n  x: {type: text, default: a}", 6, '"initial"'),
        ("variables:\n  cost: text", 6, "already declared at line 2"),
        ("types:\n  A: text\n  B: integer from x", 7, "This type is not valid"),
        ("types:\n  A: {a: {type: text, required: true}}", 6, '"required text"'),
        ("types:\n  A: {a: {type: text, label: Your name}}", 6, "make it a variable"),
        ("    set: {cost: round(cost, 2)}", 5, "a comma in quotes"),
        ("version: v2", 5, "such as 1.0"),
    ],
)
def test_a_mistake_names_its_line_and_its_cure(rest, line, words):
    [fault] = refusal_of(HEAD + rest).faults
    assert fault.line == line
    assert words in fault.message


def test_the_manual_starts_with_a_model_and_shows_its_true_refusal():
    page = (ROOT / "docs/text.md").read_text()
    model = page.split("```yaml\n")[1].partition("```")[0]
    assert check_model(model).specifications[0].uri == "leave"
    assert refusal_of(model.replace("[employee, days]", "[employee, dais]", 1)).message in page


def test_a_record_may_have_fields_that_are_named_like_keys():
    assert check_model(HEAD + "types:\n  A: {a: {type: text, label: required text, hint: [x, y]}}")


def test_one_refusal_names_the_mistakes_of_several_tasks():
    refusal = refusal_of(HEAD + "    reads: [x]\n  B: {writes: [y]}\n  C: {next: Z}")
    assert [fault.line for fault in refusal.faults] == [5, 6, 7]


def test_a_warning_names_the_line_of_the_text():
    [spec] = read_model(HEAD + "  B: {form: 'http://127.0.0.1/form'}").specifications
    assert spec.warnings[0].startswith("Line 5: ")


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
LONG_LABEL = f"model: m\ninput: {{x: {{type: text, label: {'y' * 1_000_000}}}}}\ntasks:\n"


@pytest.mark.parametrize(
    "document",
    [
        BOMB,
        "a: " + "[" * 100_000,
        "# " + "x" * 11_000_000,
        LONG_LABEL + "".join(f"  T{n}: {{reads: x}}\n" for n in range(500)),
    ],
    ids=["aliases", "depth", "size", "size as YAWL"],
)
def test_limits(document):
    assert refusal_of(document).cause is Cause.LIMIT


HELLO = (ROOT / "examples/hello.yaml").read_text().replace("title: Hello", "title: Héllo")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "  \n\n"])
def test_how_a_file_was_saved_makes_no_difference(encoding, line_end):
    assert read_model(HELLO.replace("\n", line_end).encode(encoding)).yawl == read_model(HELLO).yawl


def test_an_encoding_that_cannot_be_known_is_named():
    assert "line 2 is not in UTF-8" in refusal_of(HELLO.encode("cp1252")).message
