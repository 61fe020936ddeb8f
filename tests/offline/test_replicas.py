"""Random partitions, at their entry or under way, cut out and run apart from their case."""

import random
import zlib
from functools import partial

from marina.core import commands
from marina.core.items import Status
from marina.core.step_context import StepContext
from marina.offline.bundle import CheckedOutPartition, Step, Work
from marina.offline.excerpt import excerpt
from marina.offline.replica import Replica, replay
from marina.offline.running_partitions import (
    as_a_case,
    partitions_with,
    running_partitions_with,
    state_of,
)
from marina.web.forms import Submission
from testbed.models import load
from testbed.random_nets import random_model
from tests.analysis.test_partitions import DEVICE, copy_of, open_items, work_on
from tests.kernel.driver import DAY, MONDAY, Driver

_OPEN = (Status.ENABLED, Status.FIRED, Status.EXECUTING)


def goes_offline(document, server, item, running_partition, chance):
    spec, context = server.spec, StepContext(MONDAY)
    own = state_of(spec, server.view(), running_partition)[0][0]
    server.do(
        commands.Reserve(running_partition.partition.tasks, MONDAY + DAY, running_partition.path),
        DEVICE,
    )
    if not own.tokens and not own.busy:
        server.do(commands.StartItem(item.id), DEVICE)
    nets, items = as_a_case(*state_of(spec, server.view(), running_partition))
    model = excerpt(document, spec, running_partition.partition)
    package = CheckedOutPartition(1, "ede", 1, "", "", MONDAY, MONDAY + DAY, model, nets, items, {})
    replica, steps, seen = Replica(package, [], context), [], []
    while replica.open_items and len(steps) < 30:
        one = chance.choice(replica.open_items)
        seen.append(replica.input(one, context))
        number = str(zlib.crc32(seen[-1].encode()) % 59)
        fields = {f"data/{name}": number for name in replica.gateway(one).outputs}
        if not replica.form(one, Submission(dict(fields), "submit"), context).is_valid:
            break
        steps.append(Step(one.id, MONDAY, fields))
        replica.complete(steps[-1], context)
    for entered, given in zip(replay(package, Work(steps)).entered, seen, strict=False):
        assert server.do(commands.ReadInput(entered.name), DEVICE).text == given
        server.do(commands.CompleteItem(entered.name, entered.document, start=True), DEVICE)
    if (
        not replica.open_items
        and running_partition.partition.before != running_partition.partition.after
    ):
        assert not [one for one in server.view().items if one.holder and one.status in _OPEN]
    return len(steps)


def test_every_step_of_a_replica_finds_the_same_item_and_input_on_the_server():
    chance, steps, in_subnets = random.Random(1), 0, 0
    for seed in range(20):
        document = random_model(seed, size=10)
        case = Driver(load(document)).launch()
        for _ in range(6):
            if not (items := open_items(case, bool)):
                break
            item, partitions_of = chance.choice(items), partial(partitions_with, case.spec)
            for running_partition in running_partitions_with(case.view(), item, partitions_of)[:3]:
                steps += goes_offline(document, copy_of(case), item, running_partition, chance)
                in_subnets += bool(running_partition.path)
            work_on(case, item)
    assert steps > 300 and in_subnets
