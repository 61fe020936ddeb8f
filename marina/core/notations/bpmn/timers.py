"""Reads when a timer is due: from ISO 8601, or from a label that is nothing but a duration."""

import re

from marina.core.times import read_moment

_QUOTED = re.compile(r"""(?:=|[$#]\{)\s*(?:@|[a-z ]+\()?\s*["']([^"']*)["']\s*\)?\s*\}?""")
_N = "[0-9]{1,6}"
_DURATION = re.compile(
    rf"P(?=.)(?:{_N}Y)?(?:{_N}M)?(?:{_N}D)?(?:T(?=.)(?:{_N}H)?(?:{_N}M)?(?:{_N}(?:\.{_N})?S)?)?"
)
_WEEKS = re.compile(f"P({_N})W")
_CYCLE = re.compile(r"R([0-9]{0,6})/(P.*)")
_LABEL = re.compile(rf"(?:(?:after|wait|nach|na|après) )?({_N}) ?([^\W\d]+)\.?(?: warten)?")
_UNITS = {
    "PT{}S": "s sec secs second seconds sek sekunde sekunden seconden seconde secondes",
    "PT{}M": "min mins minute minutes minuten minuut",
    "PT{}H": "h hour hours std stunde stunden uur heure heures",
    "P{}D": "d day days tag tage tagen dag dagen jour jours",
    "P{}W": "week weeks woche wochen weken semaine semaines",
    "P{}M": "month months monat monate monaten maand maanden mois",
    "P{}Y": "year years jahr jahre jahren jaar an ans",
}
_FORMS = {word: form for form, words in _UNITS.items() for word in words.split()}


def _bare(text: str) -> str:
    """Without the expression that only quotes it, as in `=duration("P1D")`."""
    found = _QUOTED.fullmatch(text[:200])
    return found[1] if found else text


def duration_in(text: str) -> str:
    """As an xs:duration, or empty."""
    text = _bare(text).upper()
    if weeks := _WEEKS.fullmatch(text):
        return f"P{7 * int(weeks[1])}D"
    return text if _DURATION.fullmatch(text) else ""


def moment_in(text: str) -> str:
    """A date, or a date and time. Otherwise empty."""
    try:
        read_moment(text := _bare(text))
    except ValueError:
        return ""
    return text if "-" in text[1:] else ""


def cycle_in(text: str) -> tuple[str, int | None]:
    """The duration, or empty, and how often it passes. None means without end."""
    found = _CYCLE.fullmatch(_bare(text))
    if found is None:
        return duration_in(text), None
    return duration_in(found[2]), int(found[1]) if found[1] else None


def duration_in_label(label: str) -> str:
    found = _LABEL.fullmatch(label.lower())
    return duration_in(_FORMS[found[2]].format(found[1])) if found and found[2] in _FORMS else ""
