"""Damages sound samples a little, so that a reader gets past its first checks."""

import copy
import re

ODD_TEXTS = [
    *("", " ", "0", "-1", "-0", "1.", "1,5", "1e999", "1e-999999999999999999999", "NaN", "INF"),
    *("9" * 19, "9" * 400, "9" * 5000, "²", "\u0661", "true", "é🙂", "İ", "a b", "x" * 300),
    *("<", "&", "]]>", '"', "'", "%", "{", "}", "(", ")", "[", "\\", "/", ".", ":", "*", "#", "\n"),
    *("<a/>", "<a><a/></a>", "start", "end", "xs:", "{a}b", "{}", "$xml", "@id", "http://["),
    *("P9999999999Y", "-P1D", "PT0S", "0000-00-00", "99999-12-31", "0001-01-01T00:00:00+14:00"),
]
NOT_IN_XML = ["\0", "\x01", "\uffff", "\ud800"]
ODD_VALUES = [
    None,
    True,
    0,
    -1,
    2**31,
    2**63,
    -(2**63) - 1,
    10**30,
    0.5,
    1e308,
    [],
    {},
    [[]],
    [None],
]


def odd_text(chance):
    return chance.choice(ODD_TEXTS + NOT_IN_XML)


def damage_xml(root, chance):
    if not (elements := list(root.iter())[1:]):
        return
    victim, other = chance.choice(elements), chance.choice(elements)
    if chance.random() < 0.5:
        other = chance.choice([one for one in elements if one.tag == victim.tag])
    borrowed = chance.choice([other.text, *other.attrib.values()]) or ""
    value = chance.choice([borrowed, chance.choice(ODD_TEXTS)])
    how = chance.randrange(7)
    if how == 0:
        victim.getparent().remove(victim)
    elif how == 1:
        victim.addnext(copy.deepcopy(chance.choice([victim, other])))
    elif how == 2:
        victim.getparent().replace(victim, copy.deepcopy(other))
    elif how == 3 and victim.attrib:
        del victim.attrib[chance.choice(victim.keys())]
    elif victim.attrib:
        victim.set(chance.choice(victim.keys()), value)
    else:
        victim.text = value


def damaged_text(text, chance):
    """One word or mark is dropped, doubled or replaced."""
    tokens = re.findall(r"(?s)\w+|.", text) or [""]
    at = chance.randrange(len(tokens))
    odd, other = odd_text(chance), chance.choice(tokens)
    tokens[at] = chance.choice(["", tokens[at] * 2, other, other, odd, tokens[at] + odd])
    return "".join(tokens)


def damaged_value(value, chance):
    """A copy of what JSON decodes to, with one change."""
    if not isinstance(value, dict | list) or not value or chance.random() < 0.05:
        if isinstance(value, str) and chance.random() < 0.8:
            return chance.choice([damaged_text(value, chance), odd_text(chance)])
        return chance.choice([*ODD_VALUES, odd_text(chance), [value], {odd_text(chance): value}])
    changed = copy.copy(value)
    key = chance.choice(list(value)) if isinstance(value, dict) else chance.randrange(len(value))
    how = chance.randrange(12)
    if how == 0:
        del changed[key]
    elif how == 1 and isinstance(changed, dict):
        changed[damaged_text(key, chance)] = changed.pop(key)
    elif how == 1:
        changed.append(value[key])
    else:
        changed[key] = damaged_value(value[key], chance)
    return changed


def as_bytes(text):
    return text.encode("utf-8", "surrogatepass")
