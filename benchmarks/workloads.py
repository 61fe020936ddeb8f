"""The models that the benchmarks run, with the data that their callers send."""

from dataclasses import dataclass, field

from testbed.models import instances, list_type, model, net, task, timer

# Becomes a new number in each call, because engines remember the values that fitted their type.
FRESH = "FRESH"


@dataclass
class Workload:
    name: str
    document: str
    launch: str = ""
    outputs: dict = field(default_factory=dict)  # task -> its variables; others check in nothing
    many: tuple = ()  # tasks with several instances
    ignored: tuple = ()  # tasks that the case withdraws by itself


def _record(name, /, **fields):
    elements = "".join(f'<xs:element name="{n}" type="{t}"/>' for n, t in fields.items())
    return f'<xs:complexType name="{name}"><xs:sequence>{elements}</xs:sequence></xs:complexType>'


def _chain(count, prefix="T"):
    return [f"{prefix}{n}" for n in range(count)]


def _flows(*steps):
    return " > ".join(("start", *steps, "end"))


def _items(count, text="x"):
    return f"<item>{text}</item>" * count


def permit(uri="permit"):
    """Ten tasks with structured data, parallel branches, an OR-join and a choice."""
    schema = (
        _record("Plot", street="xs:string", number="xs:long", town="xs:string")
        + _record("Owner", name="xs:string", born="xs:date", plot="Plot")
        + _record("Opinion", agrees="xs:boolean", why="xs:string")
    )
    agreed = "<agrees>true</agrees><why>Within the rules</why>"
    advice = agreed.replace("the rules", f"rule {FRESH}")
    advisers = {"Safety": "safety", "Planning": "planning", "Monuments": "monuments"}
    root = net(
        "Permit",
        "start > Intake > Screen, Bill; Bill > Pay > Rule;"
        "Screen > Safety, Planning, Monuments > Gather > Rule > Allow, Deny > File > end",
        task("Intake", reads="owner budget note", writes="owner budget"),
        task(
            "Screen",
            split="or",
            when={
                "Safety": "/Permit/budget >= 0",
                "Planning": "true()",
                "Monuments": "/Permit/listed/text()='true'",
            },
            reads="owner note",
            writes="listed",
        ),
        task("Bill", reads="owner budget", writes="fee"),
        task("Pay", reads="fee"),
        *(task(who, reads="note owner", writes=opinion) for who, opinion in advisers.items()),
        task("Gather", join="or", empty=True),
        task(
            "Rule",
            join="and",
            when={"Allow": "/Permit/allowed/text()='true'"},
            reads="safety planning monuments",
            writes="allowed",
        ),
        task("Allow", reads="owner", writes="note"),
        task("Deny", reads="owner", writes="note"),
        task("File", reads="owner note allowed"),
        inputs={"owner": "Owner", "budget": "long", "note": "string"},
        outputs={"owner": "Owner", "note": "string"},
        locals={"listed": "boolean=false", "fee": "long=0", "allowed": "boolean=false"}
        | dict.fromkeys(advisers.values(), f"Opinion={agreed}"),
    )
    owner = (
        "<owner><name>Bakkerij De Hoek</name><born>1987-05-06</born><plot><street>Dorpsstraat"
        f"</street><number>{FRESH}</number><town>Ede</town></plot></owner><budget>{FRESH}</budget>"
    )
    outputs = {who: f"<{opinion}>{advice}</{opinion}>" for who, opinion in advisers.items()}
    outputs |= {
        "Intake": owner,
        "Screen": "<listed>true</listed>",
        "Bill": f"<fee>{FRESH}</fee>",
        "Rule": "<allowed>true</allowed>",
        "Allow": f"<note>Granted as {FRESH}</note>",
    }
    launch = f"<Permit>{owner}<note>A new shop front</note></Permit>"
    return Workload(uri, model(root, uri=uri, schema=schema), launch, outputs)


def sequence(count=10):
    return Workload("sequence", model(_flows(*_chain(count)), uri="sequence"))


def parallel():
    root = net("Net", _flows("Fork", ", ".join(_chain(8)), "Meet"), task("Meet", join="and"))
    return Workload("parallel", model(root, uri="parallel"))


def subnets():
    outer = net(
        "Net", _flows("First", "Second"), task("First", subnet="A"), task("Second", subnet="B")
    )
    inner = (net(name, _flows(*_chain(5, name))) for name in "AB")
    return Workload("subnets", model(outer, *inner, uri="subnets"))


def many_instances(count=8):
    root = net(
        "Net",
        _flows("Open", "Each", "Close"),
        task("Each", instances=instances("parts", into="results")),
        inputs={"parts": "List"},
        locals={"results": "List"},
    )
    document = model(root, uri="instances", schema=list_type())
    launch = f"<Net><parts>{_items(count)}</parts></Net>"
    return Workload("instances", document, launch, {"Each": _items(1, FRESH)}, many=("Each",))


def cancellation():
    root = net(
        "Net",
        f"start > Open > Withdraw, T0; Withdraw > end; {' > '.join(_chain(8))} > Close > end",
        task("Close", cancels="Withdraw Open>Withdraw"),
    )
    return Workload("cancellation", model(root, uri="cancellation"), ignored=("Withdraw",))


def timers():
    tasks = [task(name, timer=timer("PT1H")) for name in _chain(10)]
    return Workload("timers", model(net("Net", _flows(*_chain(10)), *tasks), uri="timers"))


def large_data(kilobytes=4, count=10):
    tasks = [task(name, reads="lines", writes="lines") for name in _chain(count)]
    root = net("Net", _flows(*_chain(count)), *tasks, inputs={"lines": "List"})
    lines = f"<lines>{_items(1, FRESH)}{_items(kilobytes * 10 - 1, 'x' * 87)}</lines>"
    document = model(root, uri="data", schema=list_type())
    return Workload("data", document, f"<Net>{lines}</Net>", dict.fromkeys(_chain(count), lines))


def saxon_sums():
    """Every task's result goes through a query that only Saxon can run."""
    query = "<most>{{max(for $a in /{}/amounts/item return xs:decimal($a) * 1.21)}}</most>"
    tasks = [
        task(name, outputs={"amounts": "List"}, completed={"most": query.format(name)})
        for name in _chain(10)
    ]
    root = net("Net", _flows(*_chain(10)), *tasks, locals={"most": "decimal=0"})
    document = model(root, uri="saxon-sums", schema=list_type())
    amounts = f"<amounts>{_items(3, f'{FRESH}.50')}</amounts>"
    return Workload("saxon-sums", document, outputs=dict.fromkeys(_chain(10), amounts))


def saxon_text():
    """Half of the tasks take their input from a query that only Saxon can run."""
    query = (
        "<line>{string-join(for $w in tokenize(/Net/text, ' ') return upper-case($w), '-')}</line>"
    )
    tasks = [task(n, inputs={"line": "string"}, starting={"line": query}) for n in _chain(10)[::2]]
    root = net("Net", _flows(*_chain(10)), *tasks, inputs={"text": "string"})
    return Workload(
        "saxon-text", model(root, uri="saxon-text"), f"<Net><text>a b {FRESH}</text></Net>"
    )


def patterns():
    """An XSD pattern, which is checked in the sandbox."""
    schema = (
        '<xs:simpleType name="Code"><xs:restriction base="xs:string">'
        '<xs:pattern value="[0-9]+ ?[A-Z]{2}"/></xs:restriction></xs:simpleType>'
    )
    writers = _chain(10)[::2]
    tasks = [task(name, reads="code", writes="code") for name in writers]
    root = net("Net", _flows(*_chain(10)), *tasks, inputs={"code": "Code"})
    code = f"<code>{FRESH} AB</code>"
    document = model(root, uri="patterns", schema=schema)
    return Workload("patterns", document, f"<Net>{code}</Net>", dict.fromkeys(writers, code))


OTHERS = (
    *(sequence, parallel, subnets, many_instances, cancellation, timers, large_data),
    *(patterns, saxon_sums, saxon_text),
)
