"""Seeded nets with no structure, which `testbed.random_nets` does not make, and wide ones."""

import random

from marina.core.refusals import Refusal
from testbed.models import load, net, offer, task, timer


def tangle(seed, size=6, subnet=True):
    """Grown from one task by putting tasks in a row or side by side, then tied in knots."""
    chance = random.Random(seed)
    while True:
        nets = [_tangled_net(chance, "Sub", "S", 3)] if subnet and chance.random() < 0.3 else []
        try:
            return load(_tangled_net(chance, "Net", "T", size, bool(nets)), *nets)
        except Refusal:  # such as a ring of empty tasks
            continue


def _tangled_net(chance, name, prefix, size, calls=False):
    tasks = {f"{prefix}0": task(f"{prefix}0")}
    flows = [("start", f"{prefix}0"), (f"{prefix}0", "end")]

    def add(**options):
        made = task(f"{prefix}{len(tasks)}", **options)
        tasks[made.id] = made
        return made.id

    while len(tasks) < size:
        source, target = flows.pop(chance.randrange(len(flows)))
        how = chance.choice(["row", "row", "condition", "and", "xor", "or"])
        if how == "row":
            flows += [(source, middle := add()), (middle, target)]
        elif how == "condition":
            flows += [(source, middle := add()), (middle, place := f"c{len(tasks)}")]
            flows += [(place, last := add()), (last, target)]
        else:
            split, join = add(split=how), add(join=how)
            flows += [(source, split), (join, target)]
            for _ in range(chance.choice([2, 2, 3])):
                flows += [(split, branch := add()), (branch, join)]
    places = sorted({end for flow in flows for end in flow} - {"start", "end"})
    for _ in range(chance.choice([0, 1, 1, 2, 3])):
        one, other = chance.choice(list(tasks.values())), chance.choice(places)
        how = chance.choice(["out", "in", "cancel", "region", "join", "split"])
        if how in ("out", "in") and other != one.id:
            flows.append((one.id, other) if how == "out" else (other, one.id))
            one.split = chance.choice([one.split, "xor"])
        elif how == "cancel":
            one.cancels += f" {other}"
        elif how == "region":
            hidden = [f"{a}>{b}" for a, b in flows if a in tasks and b in tasks]
            one.cancels = " ".join(places + hidden)
        elif how in ("join", "split"):
            setattr(one, how, chance.choice(["and", "xor", "or"]))
    for one in tasks.values():
        kind = chance.random()
        one.empty = kind < 0.3
        one.timer = timer("PT1H") if kind < 0.05 else ""
        one.subnet = "Sub" if calls and kind > 0.75 else ""
    for one in (one for one in tasks.values() if not one.empty and not one.subnet):
        one.reads, one.writes = chance.choice(["", "x", "y"]), chance.choice(["", "", "x", "y"])
        one.resourcing = chance.choice(["", "", "", offer("A"), offer("B"), offer("A", "B")])
    written = ";".join(f"{a}>{b}" for a, b in dict.fromkeys(flows))
    return net(name, written, *tasks.values(), locals={"x": "long=1", "y": "long=2"})


def wide(branches, split="and", join="and", length=1, more="", *tasks):
    rows = (" > ".join(f"B{b}_{n}" for n in range(length)) for b in range(branches))
    flows = ";".join(["start > Split", *(f"Split > {row} > Join" for row in rows), "Join > end"])
    own = {one.id: one for one in (task("Split", split=split), task("Join", join=join), *tasks)}
    return load(net("Wide", f"{flows};{more}", *own.values()))
