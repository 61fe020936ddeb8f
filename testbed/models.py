"""Writes YAWL 4.0 files for tests. `testbed.random_nets` makes random ones.

    text = model(
        net(
            "Order",
            "start > Check > Ship, Refuse > end",
            task("Check", reads="cost", writes="ok", when={"Ship": "/Order/ok = 'true'"}),
            inputs={"cost": "long"},
            locals={"ok": "boolean=false"},
        )
    )
    spec = load(text)

Flows are chains, separated by `;` or line ends. A name with a capital is a task and any other is a
condition; `start` and `end` are the input and output conditions. A task that is not described is
manual, has an XOR-join and an AND-split, and has a decomposition named like itself.
"""

import re
from dataclasses import dataclass, field
from itertools import pairwise, product

from marina.core.documents import escape, quote
from marina.core.reader import read_specifications

XSD = "http://www.w3.org/2001/XMLSchema"


@dataclass
class var:
    """A variable. Where one is expected, "long" or "long=0" (with an initial value) will do."""

    type: str = "string"  # "" for an untyped one
    initial: str | None = None
    default: str | None = None
    mandatory: bool = False
    attributes: dict = field(default_factory=dict)  # such as {"optional": "true", "label": "Cost"}


@dataclass
class instances:
    """One instance per child of the net variable `source`, as the parameter `item`.

    With `into`, each instance returns `item` too, and the results go to that net variable.
    """

    source: str
    item: str = "item"
    type: str = "string"
    into: str = ""
    minimum: int | str = 1
    maximum: int | str = 10_000
    threshold: int | str = 10_000
    dynamic: bool = False


@dataclass
class task:
    id: str
    join: str = "xor"
    split: str = ""  # "xor" if there are predicates, else "and"
    when: dict = field(default_factory=dict)  # target -> predicate, in the order of evaluation
    default: str = ""  # the first target without a predicate, else the last
    empty: bool = False
    subnet: str = ""
    decomposition: str = ""  # to share one between tasks
    reads: str = ""  # net variables, separated by spaces, to copy to parameters of the same name
    writes: str = ""  # and back
    inputs: dict = field(default_factory=dict)  # further parameters: name -> variable
    outputs: dict = field(default_factory=dict)
    starting: dict = field(default_factory=dict)  # further mappings: parameter -> query
    completed: dict = field(default_factory=dict)  # net variable -> query
    cancels: str = ""  # tasks, conditions and flows, such as "B waiting C>D"
    instances: "instances | None" = None
    timer: str = ""  # what `timer` returns
    resourcing: str = ""  # what `offer` returns
    codelet: str = ""
    service: str = ""
    automated: bool = False
    name: str = ""
    documentation: str = ""
    attributes: dict = field(default_factory=dict)  # of the decomposition
    xml: str = ""  # anything to put after the split, such as a <configuration>


class net:
    def __init__(self, id, flows, *tasks, inputs=None, outputs=None, locals=None):
        self.id = id
        self.inputs, self.outputs = inputs or {}, outputs or {}
        self.locals = {n: v for n, v in self.outputs.items() if n not in self.inputs}
        self.locals |= locals or {}
        self.targets = {"start": []}
        for chain in re.split("[;\n]", flows):
            steps = [step.replace(",", " ").split() for step in chain.split(">")]
            for sources, targets in pairwise(steps):
                for source, target in product(sources, targets):
                    self.targets.setdefault(source, []).append(target)
        described = {t.id: t for t in tasks}
        assert not described.keys() - self.targets.keys(), "a described task is in no flow"
        self.tasks = {
            name: described.get(name) or task(name)
            for name in self.targets
            if name[0].isupper() or name in described
        }

    def copies(self, names):
        """Parameters with the types of these variables."""
        known = self.locals | self.inputs
        return {
            name: var(_var(known[name]).type, attributes=_var(known[name]).attributes)
            for name in names.split()
        }


def timer(duration="", *, expiry=None, variable="", trigger="OnEnabled", workdays=False):
    when = _tag("duration", duration) + _tag("expiry", expiry)
    body = _tag("netparam", variable) or _tag("trigger", trigger) + when
    return f"<timer>{body}{_tag('workdays', 'true' if workdays else '')}</timer>"


def offer(
    *roles,
    participants=(),
    variables=None,  # net variable -> "role" or "participant"
    filters=None,  # name -> parameters
    constraints=None,  # such as {"SeparationOfDuties": {"familiarTask": "Check"}}
    familiar="",
    allocator="",
    start="user",
    privileges=(),
):
    people = "".join(_tag("participant", p) for p in participants)
    people += "".join(_tag("role", role) for role in roles)
    for name, kind in (variables or {}).items():
        people += f"<param>{_tag('name', name)}{_tag('refers', kind)}</param>"
    narrowing = _selectors("filter", filters) + _selectors("constraint", constraints)
    known = f'<familiarParticipant taskID="{familiar}"/>' if familiar else ""
    granted = "".join(
        f"<privilege><name>{name}</name><allowall>true</allowall></privilege>"
        for name in privileges
    )
    return (
        f'<resourcing><offer initiator="system"><distributionSet><initialSet>{people}</initialSet>'
        f"{narrowing}</distributionSet>{known}</offer>"
        f'<allocate initiator="{"system" if allocator else "user"}">'
        f'{_wrap("allocator", _tag("name", allocator))}</allocate><start initiator="{start}"/>'
        f"{_wrap('privileges', granted)}</resourcing>"
    )


def model(root, *subnets, uri="", version="0.1", identifier=None, schema="", layout=""):
    """The file's text. `root` may be just flows; `schema` holds definitions with the prefix xs."""
    nets = {n.id: n for n in (net("Net", root) if isinstance(root, str) else root, *subnets)}
    uri = uri or next(iter(nets))
    identifier = f"UID_{uri}" if identifier is None else identifier
    gateways = {}
    written = [_net(n, position == 0, gateways) for position, n in enumerate(nets.values())]
    return "\n".join(
        [
            '<?xml version="1.0" encoding="UTF-8"?>',
            '<specificationSet xmlns="http://www.yawlfoundation.org/yawlschema" '
            'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" version="4.0">',
            f'<specification uri="{quote(uri)}">',
            f"<metaData>{_tag('version', version)}{_tag('identifier', identifier)}</metaData>",
            f'<xs:schema xmlns:xs="{XSD}">{schema}</xs:schema>',
            *written,
            *gateways.values(),
            f"</specification>{layout}</specificationSet>",
        ]
    )


def load(source, *subnets, **options):
    """The specification in a file's text, or in what `model` makes of these arguments."""
    is_file = isinstance(source, str) and source.startswith("<")
    return read_specifications(source if is_file else model(source, *subnets, **options))[0]


def list_type(name="List", item="item", type="xs:string"):
    """The definition of a type that holds any number of items, to feed `instances`."""
    return (
        f'<xs:complexType name="{name}"><xs:sequence><xs:element name="{item}" type="{type}" '
        'minOccurs="0" maxOccurs="unbounded"/></xs:sequence></xs:complexType>'
    )


def copy(root, name, into=""):
    """The query that copies a variable's content."""
    return f"<{into or name}>{{/{root}/{name}/node()}}</{into or name}>"


def _tag(name, text):
    return "" if text in (None, "") else f"<{name}>{escape(str(text))}</{name}>"


def _wrap(name, xml):
    return f"<{name}>{xml}</{name}>" if xml else ""


def _attributes(attributes):
    return "".join(f' {name}="{quote(value)}"' for name, value in attributes.items())


def _selectors(kind, selectors):
    xml = ""
    for name, parameters in (selectors or {}).items():
        pairs = (_wrap("param", _tag("key", k) + _tag("value", v)) for k, v in parameters.items())
        xml += _wrap(kind, _tag("name", name) + _wrap("params", "".join(pairs)))
    return _wrap(f"{kind}s", xml)


def _var(given):
    return given if isinstance(given, var) else var(*given.split("=", 1))


def _variables(tag, variables, order):
    xml = ""
    for name, given in variables.items():
        v = _var(given)
        typed = _tag("type", v.type) + _tag("namespace", XSD) if v.type else "<isUntyped/>"
        value = ("defaultValue", v.default) if tag == "outputParam" else ("initialValue", v.initial)
        xml += (
            f"<{tag}{_attributes(v.attributes)}><index>{order[name]}</index>{_tag('name', name)}"
            f"{typed}{_tag(*value)}{'<mandatory/>' if v.mandatory else ''}</{tag}>\n"
        )
    return xml


def _declarations(inputs, outputs, locals):
    order = {name: index for index, name in enumerate(inputs | outputs | locals)}
    kinds = {"inputParam": inputs, "outputParam": outputs, "localVariable": locals}
    return "".join(_variables(tag, variables, order) for tag, variables in kinds.items())


def _flow(target, choice=""):
    return f'<flowsInto><nextElementRef id="{target}"/>{choice}</flowsInto>'


def _net(n, is_root, gateways):
    lines = []
    for name, targets in n.targets.items():
        if name in n.tasks:
            lines.append(_task(n, n.tasks[name], gateways))
        else:
            tag = "inputCondition" if name == "start" else "condition"
            lines.append(f'<{tag} id="{name}">{"".join(map(_flow, targets))}</{tag}>')
    root = ' isRootNet="true"' if is_root else ""
    elements = "\n".join([*lines, '<outputCondition id="end"/>'])
    return (
        f'<decomposition id="{n.id}"{root} xsi:type="NetFactsType">\n'
        f"{_declarations(n.inputs, n.outputs, n.locals)}"
        f"<processControlElements>\n{elements}\n</processControlElements></decomposition>"
    )


def _split(t, targets):
    split = t.split or ("xor" if t.when else "and")
    if split == "and":
        return split, "".join(map(_flow, targets))
    default = t.default or next((x for x in targets if x not in t.when), targets[-1])
    order = list(dict.fromkeys([*t.when, *targets]))
    xml = ""
    for target in targets:
        ordering = f' ordering="{order.index(target)}"' if split == "xor" else ""
        choice = f"<predicate{ordering}>{escape(t.when.get(target, 'false()'))}</predicate>"
        if target == default:
            choice = ("" if split == "xor" else choice) + "<isDefaultFlow/>"
        xml += _flow(target, choice)
    return split, xml


def _cancellation(cancels):
    flows = [name.split(">") for name in cancels.split() if ">" in name]
    return "".join(
        [f'<removesTokens id="{name}"/>' for name in cancels.split() if ">" not in name]
        + [
            f'<removesTokensFromFlow><flowSource id="{source}"/><flowDestination id="{target}"/>'
            "</removesTokensFromFlow>"
            for source, target in flows
        ]
    )


def _mappings(tag, queries):
    mappings = (
        f'\n<mapping><expression query="{quote(query)}"/><mapsTo>{target}</mapsTo></mapping>'
        for target, query in queries.items()
    )
    return _wrap(tag, "".join(mappings))


def _instances(n, called, many):
    def query(tag, text):
        return f'<{tag} query="{quote(text)}"/>'

    xml = (
        f"{_tag('minimum', many.minimum)}{_tag('maximum', many.maximum)}"
        f"{_tag('threshold', many.threshold)}"
        f'<creationMode code="{"dynamic" if many.dynamic else "static"}"/><miDataInput>'
        + query("expression", f"/{n.id}/{many.source}")
        + query(
            "splittingExpression",
            f"for $e in /{many.source}/* return <{many.item}>{{$e/node()}}</{many.item}>",
        )
        + f"<formalInputParam>{many.item}</formalInputParam></miDataInput>"
    )
    if many.into:
        joiner = f"<{many.into}>{{for $e in /{called}/{many.item} return $e}}</{many.into}>"
        xml += _wrap(
            "miDataOutput",
            query("formalOutputExpression", copy(called, many.item))
            + query("outputJoiningExpression", joiner)
            + _tag("resultAppliedToLocalVariable", many.into),
        )
    return xml


def _task(n, t, gateways):
    called = "" if t.empty else t.subnet or t.decomposition or t.id
    if called and not t.subnet:
        gateways.setdefault(called, _gateway(n, t, called))
    split, flows = _split(t, n.targets[t.id])
    starting = {name: copy(n.id, name) for name in t.reads.split()} | t.starting
    completed = {name: copy(called, name) for name in t.writes.split()} | t.completed
    kind = ' xsi:type="MultipleInstanceExternalTaskFactsType"' if t.instances else ""
    return "".join(
        [
            f'<task id="{t.id}"{kind}>{_tag("name", t.name or t.id)}',
            f'{_tag("documentation", t.documentation)}{flows}<join code="{t.join}"/>',
            f'<split code="{split}"/>{t.xml}{_cancellation(t.cancels)}',
            _mappings("startingMappings", starting) + _mappings("completedMappings", completed),
            t.timer + t.resourcing + (f'<decomposesTo id="{called}"/>' if called else ""),
            _instances(n, called, t.instances) if t.instances else "",
            "</task>",
        ]
    )


def _gateway(n, t, called):
    item = {t.instances.item: t.instances.type} if t.instances else {}
    inputs = item | n.copies(t.reads) | t.inputs
    outputs = (item if item and t.instances.into else {}) | n.copies(t.writes) | t.outputs
    service = f'<yawlService id="{quote(t.service)}"/>' if t.service else ""
    return (
        f'<decomposition id="{called}" xsi:type="WebServiceGatewayFactsType"'
        f"{_attributes(t.attributes)}>\n{_declarations(inputs, outputs, {})}{service}"
        f"{_tag('codelet', t.codelet)}"
        f"{_tag('externalInteraction', 'automated' if t.automated or t.codelet else 'manual')}"
        "</decomposition>"
    )
