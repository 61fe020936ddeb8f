"""Models in whose data a command or a codelet that is lost or doubled shows."""

from testbed.models import model, net, offer, task, timer

LEDGER, FAMILY, CHILD = "Ledger", "Family", "Child"
LEDGER_VERSIONS = ("0.1", "0.2")  # a launch takes the last
DESK, ENDLESS = "Desk", "Endless"
DESK_TASKS = {"Intake": "RandomChoice", "Advice": "ShortestQueue", "Filing": "RoundRobinByTime"}
MANUAL_TASKS = ("Post", "Tick", "Pause")
CHILD_TASKS = ("Chained", "Queued", "Nested")
FAMILY_TASKS = ("Double", "Pause", *CHILD_TASKS, "Meet", "Redouble")
TERM_SECONDS, TERM_TIMES = 2, 3
_TERM = (
    f'due="PT{TERM_SECONDS}S" remind="PT1S" dueRepeat="PT1S" dueTimes="{TERM_TIMES}"'
    ' onOverdue="Late"'
)
_RETRIES = {"retries": "100", "backoff": "0.05"}


def entries_of(log):
    return (log or "").split(",")[1:]


def _ledger():
    """Each Post appends an entry. Beside it a timer ticks, so engines also write unasked."""
    post = task(
        "Post",
        reads="log",
        writes="last",
        outputs={"entry": "string", "log": "string"},
        completed={"log": "<log>{/Post/log/text()},{/Post/entry/text()}</log>"},
        when={"end": "/Ledger/last = 'true'"},
    )
    tick = task("Tick", timer=timer("PT1S"), when={"end": "/Ledger/last = 'true'"})
    return net(
        LEDGER,
        "start > Begin > Late, Open; Late > end; Open > posting, ticking;"
        " posting > Post > posting, end; ticking > Tick > ticking, end",
        task("Begin", empty=True, when={"Late": "false()"}),
        task("Late", empty=True),
        task("Open", empty=True),
        post,
        tick,
        inputs={"token": "string"},
        locals={"log": "string=log", "last": "boolean=false"},
    )


def _doubling(name, root):
    return task(
        name,
        codelet="ExampleCodelet",
        attributes=_RETRIES,
        inputs={"a": "long", "b": "long"},
        outputs={"c": "long"},
        starting={one: f"<{one}>{{/{root}/n/text()}}</{one}>" for one in "ab"},
        completed={"n": f"<n>{{/{name}/c/text()}}</n>"},
    )


def _launching(name, codelet, writes="", **attributes):
    return task(
        name,
        codelet=codelet,
        attributes={"specification": CHILD, **_RETRIES, **attributes},
        reads="n",
        writes=writes,
        inputs={"token": "string"},
        outputs={"case": "string"},
        starting={"token": f"<token>{{/Family/token/text()}}/{name}</token>"},
        completed={name: f"<{name}>{{/{name}/case/text()}}</{name}>"},
    )


def _family():
    """Two codelets and the nested child each double `n`. Any two families can meet."""
    meet = task(
        "Meet",
        codelet="Meet",
        attributes={"point": "Square", "key": "all", "timeout": "1.5"},
        inputs={"offer": "string"},
        starting={"offer": "<offer>{/Family/token/text()}</offer>"},
        writes="offer met partners",
    )
    texts = dict.fromkeys((*CHILD_TASKS, "offer", "partners"), "string")
    return net(
        FAMILY,
        " > ".join(("start", *FAMILY_TASKS, "end")),
        _doubling("Double", FAMILY),
        task("Pause", timer=timer("PT0.3S")),
        _launching("Chained", "Chain"),
        _launching("Queued", "Chain", queue="2"),
        _launching("Nested", "Nest", writes="n"),
        meet,
        _doubling("Redouble", FAMILY),
        inputs={"token": "string"},
        locals=texts | {"n": "long=1", "met": "boolean=false"},
    )


def _child():
    variables = {"inputs": {"token": "string", "n": "long"}, "outputs": {"n": "long"}}
    return net(CHILD, "start > Work > end", _doubling("Work", CHILD), **variables)


def documents():
    ledgers = [model(_ledger(), version=version) for version in LEDGER_VERSIONS]
    ledgers = [one.replace('isRootNet="true"', f'isRootNet="true" {_TERM}') for one in ledgers]
    return ledgers + [model(root) for root in (_child(), _family())]


def desk():
    """Three tasks at once, each of which the worklist allocates and starts."""
    tasks = (
        task(name, resourcing=offer("Clerk", allocator=allocator, start="system"))
        for name, allocator in DESK_TASKS.items()
    )
    flows = f"start > Open > {', '.join(DESK_TASKS)} > Close > end"
    around = task("Open", empty=True), task("Close", join="and", empty=True)
    return model(net(DESK, flows, *tasks, *around, inputs={"token": "string"}))


def endless():
    """An automated loop whose exit has been forgotten."""
    again = task("Again", automated=True, reads="text", writes="text", when={"end": "false()"})
    flows, inputs = "start > Again > Again, end", {"text": "string", "rounds": "long"}
    return model(net(ENDLESS, flows, again, inputs=inputs))
