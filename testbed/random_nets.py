"""Seeded random YAWL files, grown block by block."""

import random

from testbed.models import instances, list_type, model, net, task

BLOCKS = ("sequence", "sequence", "and", "xor", "or", "deferred", "loop", "cancel", "subnet")


def random_model(seed, *, sound=True, size=12, without=""):
    """A seeded file with about `size` tasks. It takes no case parameters.

    Sound ones are built from blocks: sequence, and, xor, or, deferred, loop, cancel, empty,
    instances and subnet; `without` names those to leave out. The others then get wrong joins, stray
    flows and stray cancellations, which may (but need not) make them deadlock or leave work behind.
    Choices depend on the number `pick`, which tasks write: see `random_output`.
    """
    nets = _Nets(random.Random(seed), sound, without.split()).build(size)
    return model(*nets, uri=f"random{seed}", schema=list_type())


def edited_model(seed, *, size=12, without=""):
    """A later version of that seed's sound model: with new tasks, other joins and stray flows."""
    grown = _Nets(random.Random(seed), True, without.split(), edits=random.Random(-seed - 1))
    return model(*grown.build(size), uri=f"random{seed}", version="0.2", schema=list_type())


def random_output(spec, task, chance):
    """Data with which to complete an item of this `marina.core.model.Task` of a random net."""
    called = spec.gateways[task.decomposition]
    values = "".join(f"<{name}>{chance.randrange(60)}</{name}>" for name in called.outputs)
    return f"<{called.id}>{values}</{called.id}>"


class _Nets:
    def __init__(self, chance, sound, without, edits=None):
        self.edits = edits
        self.chance, self.sound, self.without = chance, sound, without
        self.nets = []
        self.count = 0

    def name(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def build(self, size):
        _Draft(self, "Root", size)
        return self.nets[::-1]


class _Draft:
    """Each block returns its first and last task, which have one way in and one way out."""

    def __init__(self, nets, name, size, item=False):
        self.nets, self.chance, self.id = nets, nets.chance, name
        self.flows, self.tasks = [], {}
        first, last = self.block(size)
        self.flow("start", first.id)
        self.flow(last.id, "end")
        if not nets.sound:
            for _ in range(self.chance.randint(1, 3)):
                self.damage()
        if nets.edits:
            self.edit()
        items = "".join(f"<item>{i}</item>" for i in range(self.chance.randint(1, 3)))
        variables = {"pick": f"long={self.chance.randrange(60)}", "items": f"List={items}"}
        nets.nets.append(
            net(
                name,
                ";".join(f"{source}>{target}" for source, target in self.flows),
                *self.tasks.values(),
                inputs={"item": "string"} if item else {},
                locals=variables | {"results": "List"},
            )
        )

    def flow(self, source, target):
        self.flows.append((source, target))

    def allows(self, block, probability):
        return block not in self.nets.without and self.chance.random() < probability

    def add(self, **options):
        made = task(self.nets.name("T"), **options)
        self.tasks[made.id] = made
        return made

    def manual(self, **options):
        return self.add(reads="pick", writes="pick", **options)

    def routing(self, **options):
        if self.allows("empty", 0.3):
            return self.add(empty=True, **options)
        return self.manual(**options)

    def many(self, **options):
        threshold, dynamic = self.chance.choice([1, 2, 9]), self.chance.random() < 0.3
        return instances("items", maximum=5, threshold=threshold, dynamic=dynamic, **options)

    def block(self, size):
        if size <= 1:
            if self.allows("instances", 0.15):
                single = self.add(instances=self.many(into="results"))
            else:
                single = self.routing()
            return single, single
        kinds = [kind for kind in BLOCKS if kind not in self.nets.without]
        kind = self.chance.choice(kinds) if size > 2 else "sequence"
        if kind in ("and", "xor", "or"):
            return self.branches(kind, size)
        return getattr(self, kind)(size)

    def parts(self, size):
        count = self.chance.choice([2, 2, 3]) if size > 4 else 2
        return [self.block(max(1, (size - 2 + n) // count)) for n in range(count)]

    def sequence(self, size):
        head = self.chance.randint(1, size - 1)
        (first, middle), (following, last) = self.block(head), self.block(size - head)
        if self.chance.random() < 0.2:
            between = self.nets.name("c")
            self.flow(middle.id, between)
            self.flow(between, following.id)
        else:
            self.flow(middle.id, following.id)
        return first, last

    def predicate(self):
        modulus = self.chance.randint(2, 3)
        return f"/{self.id}/pick mod {modulus} = {self.chance.randrange(modulus)}"

    def branches(self, gate, size):
        split, join = self.routing(split=gate), self.routing(join=gate)
        for first, last in self.parts(size):
            self.flow(split.id, first.id)
            self.flow(last.id, join.id)
            if gate != "and":
                split.when[first.id] = self.predicate()
        return split, join

    def deferred(self, size):
        before, choice, after = self.routing(), self.nets.name("c"), self.routing()
        self.flow(before.id, choice)
        for first, last in self.parts(size):
            gate = self.manual()
            for source, target in (choice, gate.id), (gate.id, first.id), (last.id, after.id):
                self.flow(source, target)
        return before, after

    def loop(self, size):
        entry, (first, last) = self.routing(), self.block(size - 2)
        again, after = self.manual(), self.routing()
        again.when[entry.id] = f"/{self.id}/pick mod 3 = 0"
        for source, target in (entry, first), (last, again), (again, entry), (again, after):
            self.flow(source.id, target.id)
        return entry, after

    def cancel(self, size):
        """A race: whichever branch ends first removes all that is left of the other."""
        split, join = self.routing(), self.routing()
        branches = []
        for _ in range(2):
            known = len(self.flows)
            (first, last), winner = self.block(max(1, (size - 3) // 2)), self.manual()
            self.flow(split.id, first.id)
            self.flow(last.id, winner.id)
            own = self.flows[known:]
            region = [target for _, target in own]
            region += [f"{a}>{b}" for a, b in own if a in self.tasks and b in self.tasks]
            branches.append((winner, " ".join(dict.fromkeys(region))))
            self.flow(winner.id, join.id)
        for (winner, _), (_, region) in zip(branches, branches[::-1], strict=True):
            winner.cancels = region
        return split, join

    def subnet(self, size):
        many = self.many() if self.allows("instances", 0.3) else None
        inner = _Draft(self.nets, self.nets.name("Sub"), size - 1, item=bool(many))
        composite = self.add(subnet=inner.id, instances=many)
        return composite, composite

    def edit(self):
        """With chances of its own, so that the nets around it grow as they would have."""
        growing, self.chance = self.chance, self.nets.edits
        for number in range(self.chance.randint(1, 2)):
            if self.chance.random() < 0.5:
                self.damage()
                continue
            source, target = flow = self.chance.choice(self.flows)
            name = f"New{self.id}{number}"
            self.tasks[name] = task(name)
            self.flow(source, name)
            self.flow(name, target)
            before, after = self.tasks.get(source), self.tasks.get(target)
            if before and target in before.when:
                before.when[name] = before.when[target]
            cancelled = any(
                f"{source}>{target}" in one.cancels.split() for one in self.tasks.values()
            )
            if cancelled or self.chance.random() < 0.3:  # beside the flow, not in it
                if after:
                    after.join = "and"
            else:
                self.flows.remove(flow)
                if before:
                    before.when.pop(target, None)
        self.chance = growing

    def damage(self):
        tasks = list(self.tasks.values())
        victim, other = self.chance.choice(tasks), self.chance.choice(tasks)
        how = self.chance.choice(["join", "join", "flow", "cancel"])
        targets = [target for _, target in self.flows]
        if how == "join":
            joins = [t for t in tasks if targets.count(t.id) > 1] or [victim]
            gates = [gate for gate in ("and", "xor", "or") if gate not in self.nets.without]
            self.chance.choice(joins).join = self.chance.choice(gates or ["xor"])
        elif how == "flow" and victim.writes and (victim.id, other.id) not in self.flows:
            self.flow(victim.id, other.id)
            if victim.when:
                victim.when[other.id] = self.predicate()
        elif "cancel" not in self.nets.without and other is not victim:
            victim.cancels += f" {other.id}"
