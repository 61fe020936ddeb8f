"""Typesets a letter as PDF/A. It runs in the sandbox.

Typst shapes each script and orders right-to-left text. It gets the letter as data, never as
source. For PDF/A it refuses a character that no font has, so none can come out as an empty box.
"""

import re
import unicodedata
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import msgspec

from marina.core.refusals import Cause, Refusal
from marina.core.templates import BRACES, Filler

_SOURCE = """
#let letter = json(bytes(sys.inputs.letter))
#set document(title: letter.title, author: letter.sender)
#set text(font: "FiraGO", size: 10.5pt, hyphenate: false)
#set page(paper: "a4", margin: 25mm, footer: context if counter(page).final().first() > 1 {
  align(center, counter(page).display("1 / 1", both: true))
})
#show heading: set text(size: 12.5pt)
#show heading: set block(above: 0.65em, below: 0.65em)
#set par(spacing: 0.65em)
#block(below: 3em, text(size: 16pt, weight: "bold", letter.sender))
#for (words, is_heading, is_rtl) in letter.lines {
  set text(dir: if is_rtl { rtl } else { ltr })
  if words == "" { v(1.1em) } else if is_heading { heading(words) } else { par(words) }
}
"""
_HEADING = "# "
_DIRECTION_CONTROLS = re.compile("[\u202a-\u202e\u2066-\u2069]")
_LONG_WORD = re.compile(r"\S{40}(?=[^\W_])")
_MISSING = re.compile(r"""the text [`'"]*(.+?)[`'"]* could not be displayed""")


class Paragraph(NamedTuple):
    text: str
    is_heading: bool = False
    is_right_to_left: bool = False


def fill_letter(template: str, filler: Filler) -> list[Paragraph]:
    """Only the template decides on headings and directions, and never a value."""
    template = filler.choose(template)
    in_letter, paragraphs = _directions(BRACES.sub("", template)), []
    for line in template.splitlines():
        is_rtl = next(iter(_directions(BRACES.sub("", line)) or in_letter), False)
        text = filler.fill(line.removeprefix(_HEADING), partial(_isolated, among_rtl=is_rtl))
        paragraphs.append(Paragraph(text, line.startswith(_HEADING), is_rtl))
    return paragraphs


def _isolated(value: str, among_rtl: bool) -> str:
    """Keeps a value's direction from reordering the words and numbers around it."""
    value = _DIRECTION_CONTROLS.sub("", value)
    if not (among_rtl or any(_directions(value))):
        return value
    return "\n".join(line and f"\u2068{line}\u2069" for line in value.splitlines())


def typeset(sender: str, title: str, paragraphs: list[Paragraph]) -> bytes:
    import typst  # 80 MB that only the sandbox needs

    lines = [
        (_printable(line), paragraph.is_heading, paragraph.is_right_to_left)
        for paragraph in paragraphs
        for line in paragraph.text.splitlines() or [""]
    ]
    letter = msgspec.json.encode({"sender": sender, "title": title, "lines": lines}).decode()
    with TemporaryDirectory() as folder:
        for name, content in _fonts().items():
            (Path(folder) / f"{name}.ttf").write_bytes(content)
        (source := Path(folder) / "letter.typ").write_text(_SOURCE)
        try:
            return typst.compile(
                source,
                font_paths=[Path(folder)],
                sys_inputs={"letter": letter},
                pdf_standards=["a-2b"],
            )
        except typst.TypstError as error:
            message = f"The letter cannot be typeset: {error}"
            if missing := _MISSING.search(str(error)):
                message = (
                    f'No font has "{missing[1]}", so the letter was not made. Correct the text,'
                    " or ask the operator to install a font for that script."
                )
            raise Refusal(Cause.INVALID, message) from None


@cache
def _fonts() -> dict[str, bytes]:
    import pymupdf_fonts

    return {name: pymupdf_fonts.myfont(name) for name in ("figo", "figbo")}


def _printable(line: str) -> str:
    """A very long word gets places to break, or it would run off the page."""
    line = unicodedata.normalize("NFC", line).expandtabs(4)
    return _LONG_WORD.sub("\\g<0>\u200b", line.rstrip())


def _directions(text: str) -> list[bool]:
    """Says of each letter whether it is written from right to left."""
    return [one != "L" for one in map(unicodedata.bidirectional, text) if one in ("L", "R", "AL")]
