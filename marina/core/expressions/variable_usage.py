"""Which variables a query can read, judged from its text alone. In doubt, it could be any."""

import re

from marina.core.expressions.compiler import NAME, NAME_CHARACTER

_LONGEST_QUERY = 100_000

_PLAIN_NAME = rf"{NAME}(?![^\x00-\x7f]|\s*+[(:#{{])"
_STEPS_DOWN = rf"(?>/(?:text\(\)|node\(\)|\*(?!:)|@?{_PLAIN_NAME}))*+"
_HARMLESS = re.compile(
    rf"\${NAME}{_STEPS_DOWN}|</?{NAME}\s*+/?>"
    r"|(?<![\w.-])(?:true|false|current-date|current-time|current-dateTime|position|last)\(\)"
    rf"|(?<=[\])]){_STEPS_DOWN}(?<![\])])"
)
# Ways to the document, other than by the root's name: a bare slash, a wildcard (a star that does
# not follow an operand), a dot, an axis, and functions of the context item or of a node's tree.
_OTHER_WAYS_IN = re.compile(
    r"/|(?<![0-9)\s])\s*+\*|\A\s*+\*|(?<!\w)\.|::|\(:|#"
    r"|(?<!then)(?<!else)(?<!return)(?<=[a-zA-Z])\s*+\(\s*+\)"
    r"|(?:root|id|idref|lang|path|element|node)\s*+\("
)


def variables_read(text: str, root: str) -> frozenset[str] | None:
    if len(text) > _LONGEST_QUERY:
        return None
    name = re.escape(root)
    into_variable = re.compile(f"/{name}/({_PLAIN_NAME}){_STEPS_DOWN}")
    # What is understood is replaced by an operand, and the rest must hold no way in.
    rest = _HARMLESS.sub(" 0 ", into_variable.sub(" 0 ", text))
    if _OTHER_WAYS_IN.search(rest) or re.search(f"{name}(?!{NAME_CHARACTER})", rest):
        return None
    return frozenset(into_variable.findall(text))
