"""Which elements a file may hold, for schema versions 2.0 to 4.0 together.

A rule lists attributes (`@id`) and children. `?`, `*` and `+` say how often, and `=kind` names the
rule or value that applies where that is not the child's own name. A child with neither holds any
text. Order is free, because it carries no meaning.
"""

import re
from difflib import get_close_matches
from typing import NamedTuple

from marina.core.documents import Element, local_name
from marina.core.limits import NAME_CHARACTERS
from marina.core.reader.elements import YAWL, declared_type
from marina.core.reader.findings import Findings

_VARIABLE = (
    "index?=integer documentation? name?=xmlName type?=typeName namespace? isUntyped? "
    "element?=xmlName initialValue?=free"
)
_PARAMETER = f"{_VARIABLE} defaultValue?=free mandatory?=free isCutThroughParam?=free logPredicate?"
_DECOMPOSITION = (
    "@id=xmlName name? documentation? inputParam*=parameter outputParam*=parameter logPredicate?"
)
_NODE = "@id=token name?=free documentation?=free"
_TASK = (
    f"{_NODE} flowsInto* join=gate split=gate defaultConfiguration?=configuration configuration? "
    "removesTokens*=reference removesTokensFromFlow* startingMappings?=mappings "
    "completedMappings?=mappings enablementMappings?=mappings timer? resourcing? customForm? "
    "decomposesTo?=reference"
)
_PEOPLE = "participant*=filled role*=filled"

_RULES = {
    "specificationSet": "specification+ layout?=free",
    "specification": "@uri=uri name? documentation? metaData? decomposition+ importedNet*",
    "metaData": "title? creator* subject* description? contributor* coverage? validFrom? "
    "validUntil? created? version?=versionNumber status? persistent? identifier?=xmlName",
    "NetFactsType": f"{_DECOMPOSITION} @isRootNet?=boolean localVariable* processControlElements "
    "externalDataGateway?",
    "WebServiceGatewayFactsType": f"{_DECOMPOSITION} enablementParam*=parameter yawlService? "
    "codelet? externalInteraction?=interaction",
    "yawlService": "@id documentation? wsdlLocation? operationName?",
    "localVariable": _VARIABLE,
    "parameter": _PARAMETER,
    "logPredicate": "start? completion?",
    "processControlElements": "inputCondition=condition task* condition* outputCondition",
    "condition": f"{_NODE} flowsInto*",
    "outputCondition": _NODE,
    "task": _TASK,
    "MultipleInstanceExternalTaskFactsType": f"{_TASK} minimum=filled maximum=filled "
    "threshold=filled creationMode miDataInput miDataOutput?",
    "creationMode": "@code=creation",
    "miDataInput": "expression splittingExpression=expression formalInputParam=token",
    "miDataOutput": "formalOutputExpression=expression outputJoiningExpression=expression "
    "resultAppliedToLocalVariable=token",
    "flowsInto": "nextElementRef=reference predicate? isDefaultFlow? documentation?",
    "predicate": "@ordering?=integer",
    "reference": "@id=token",
    "gate": "@code=gateCode",
    "removesTokensFromFlow": "flowSource=reference flowDestination=reference",
    "mappings": "mapping*",
    "mapping": "expression mapsTo=token",
    "expression": "@query",
    "timer": "netparam? trigger?=timerTrigger expiry? duration?=period durationparams? "
    "workdays?=boolean",
    "durationparams": "ticks=integer interval=timeUnit",
    "resourcing": "offer allocate start=initiated secondary? privileges?",
    "offer": "@initiator=actor distributionSet? familiarParticipant?",
    "allocate": "@initiator=actor allocator?=selector",
    "initiated": "@initiator=actor",
    "familiarParticipant": "@taskID=filled",
    "distributionSet": "initialSet filters? constraints?",
    "initialSet": f"{_PEOPLE} param*=resourceVariable",
    "resourceVariable": "name=filled refers=resourceKind",
    "filters": "filter*=selector",
    "constraints": "constraint*=selector",
    "selector": "name=filled params?",
    "params": "param*=setting",
    "setting": "key=filled value",
    "secondary": f"{_PEOPLE} nonHumanResource* nonHumanCategory*",
    "privileges": "privilege*",
    "privilege": "name=privilegeName allowall?=boolean set?",
    "set": _PEOPLE,
    "configuration": "join?=inputPorts nofi? rem? split?=outputPorts",
    "inputPorts": "@value?=inputSetting port*=inputPort",
    "outputPorts": "@value?=outputSetting port*=outputPort",
    "inputPort": "@value?=inputSetting flowSource*=reference",
    "outputPort": "@value?=outputSetting flowDestination*=reference",
    "rem": "@value?=outputSetting",
    "nofi": "minIncrease=integer maxDecrease=integer thresIncrease=integer "
    "creationMode=creationSetting",
}
_SUBTYPES = {
    "decomposition": ("NetFactsType", "WebServiceGatewayFactsType"),
    "task": ("", "ExternalTaskFactsType", "MultipleInstanceExternalTaskFactsType"),
}
_KEYWORDS = {
    "gateCode": "and or xor",
    "creation": "static dynamic",
    "interaction": "manual automated",
    "timerTrigger": "OnEnabled OnExecuting",
    "timeUnit": "YEAR MONTH WEEK DAY HOUR MIN SEC MSEC",
    "actor": "system user",
    "resourceKind": "participant role",
    "privilegeName": "canSuspend canReallocateStateless canReallocateStateful canDeallocate "
    "canDelegate canSkip canPile",
    "inputSetting": "activated blocked hidden",
    "outputSetting": "activated blocked",
    "creationSetting": "restrict keep",
}
_LETTER = (
    "A-Za-z_\xc0-\xd6\xd8-\xf6\xf8-\u02ff\u0370-\u037d\u037f-\u1fff\u200c\u200d\u2070-\u218f"
    "\u2c00-\u2fef\u3001-\ud7ff\uf900-\ufdcf\ufdf0-\ufffd\U00010000-\U000effff"
)
_NAME_PART = f"{_LETTER}0-9.\\-\xb7\u0300-\u036f\u203f\u2040"
_PATTERNS = {
    "xmlName": (f"[{_LETTER}][{_NAME_PART}]*", "a name that starts with a letter, without spaces"),
    "typeName": (f"(?:\\w+:)?[{_LETTER}][{_NAME_PART}]*", "the name of a type"),
    "token": (f"[{_NAME_PART}:]+", "a name of letters, digits, dots, hyphens and underscores"),
    "integer": ("[+-]?[0-9]{1,19}", "a whole number"),
    "boolean": ("true|false|1|0", "true or false"),
    "versionNumber": (r"(?:[0-9]{1,9}(?:\.[0-9]{1,9})?)?", "a number such as 0.1"),
    "uri": ("(?s).+", "filled in"),
    "filled": ("(?s).+", "filled in"),
    "period": (
        r"(?a)-?P(?=.)(\d+Y)?(\d+M)?(\d+D)?(T(?=.)(\d+H)?(\d+M)?((\d+\.?\d*|\.\d+)S)?)?",
        "a duration such as P2DT12H",
    ),
} | {
    kind: (words.replace(" ", "|"), "one of " + ", ".join(f'"{w}"' for w in words.split()))
    for kind, words in _KEYWORDS.items()
}
_VALUES = {kind: (re.compile(pattern), wanted) for kind, (pattern, wanted) in _PATTERNS.items()}
XML_NAME, TOKEN = _VALUES["xmlName"][0], _VALUES["token"][0]
_NAMES = ("xmlName", "token", "uri")
_OWNERS = [YAWL + name for name in ("task", "condition", "inputCondition", "decomposition")]
_SCHEMA = "{http://www.w3.org/2001/XMLSchema}schema"


class _Part(NamedTuple):
    name: str
    kind: str
    needed: bool
    repeats: bool


class _Rule(NamedTuple):
    attributes: list[_Part]
    children: dict[str, _Part]
    needed: list[str]


def _compile(words: str) -> _Rule:
    rule = _Rule([], {}, [])
    for at, name, count, kind in re.findall(r"(@?)(\w+)([?*+]?)=?(\w*)", words):
        part = _Part(name, kind or name, count in ("", "+"), count in ("*", "+"))
        if at:
            rule.attributes.append(part)
            continue
        rule.children[YAWL + name] = part
        if part.needed:
            rule.needed.append(YAWL + name)
    return rule


_GRAMMAR = {kind: _compile(words) for kind, words in _RULES.items()}
_GRAMMAR["ExternalTaskFactsType"] = _GRAMMAR["task"]
_GRAMMAR["specification"].children[_SCHEMA] = _Part("schema", "free", False, False)
_TEXT = _compile("")


def check_structure(element: Element, kind: str, findings: Findings) -> None:
    if kind in _SUBTYPES:
        subtype = declared_type(element)
        if subtype not in _SUBTYPES[kind]:
            known = " or ".join(filter(None, _SUBTYPES[kind]))
            _report(element, f'must have the xsi:type {known}, but has "{subtype}"', findings)
            return
        kind = subtype or kind
    rule = _GRAMMAR.get(kind, _TEXT)
    if kind in _VALUES:
        _check_value(element, "", element.text or "", kind, findings)
    for part in rule.attributes:
        value = element.get(part.name)
        if value is None:
            if part.needed:
                _report(element, f"needs the attribute {part.name}", findings)
        elif part.kind in _VALUES:
            _check_value(element, part.name, value, part.kind, findings)
    if rule.needed or len(element):
        _check_children(element, rule, findings)


def _check_children(element: Element, rule: _Rule, findings: Findings) -> None:
    seen = set()
    for child in element:
        tag = str(child.tag)
        part = rule.children.get(tag)
        if part is None:
            _report(child, _misplaced(child, element, rule), findings)
        elif tag in seen and not part.repeats:
            _report(child, f"may appear only once in <{local_name(element)}>", findings)
        elif part.kind != "free":
            check_structure(child, part.kind, findings)
        seen.add(tag)
    for tag in rule.needed:
        if tag not in seen:
            _report(element, f"needs a <{rule.children[tag].name}>", findings)


def _misplaced(child: Element, parent: Element, rule: _Rule) -> str:
    name, names = local_name(child), [part.name for part in rule.children.values()]
    if name in names:
        return "is in the wrong XML namespace"
    hint = "".join(f" (is it <{near}>?)" for near in get_close_matches(name[:100], names, 1, 0.75))
    return f"does not belong in <{local_name(parent)}>{hint}"


def _check_value(element: Element, name: str, value: str, kind: str, findings: Findings) -> None:
    pattern, wanted = _VALUES[kind]
    if too_long := kind in _NAMES and len(value.strip()) > NAME_CHARACTERS:
        wanted = f"a name of at most {NAME_CHARACTERS} characters"
    if too_long or not pattern.fullmatch(value.strip()):
        verb = f"must have as its {name}" if name else "must be"
        found = "has" if name else "is"
        _report(element, f'{verb} {wanted}, but {found} "{value[:60]}"', findings)


def _report(element: Element, complaint: str, findings: Findings) -> None:
    name = local_name(element)
    owner = element if element.tag in _OWNERS else next(element.iterancestors(*_OWNERS), None)
    if owner is None:
        findings.fault(name, element.sourceline, f"<{name}> {complaint}.")
        return
    owner_id = owner.get("id", "")[:100]
    place = f'{local_name(owner)} "{owner_id}"'
    subject = f"The {place}" if owner is element else f"In the {place}, <{name}>"
    findings.fault(owner_id or name, element.sourceline, f"{subject} {complaint}.")
