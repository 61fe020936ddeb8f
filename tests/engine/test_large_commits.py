"""A tenant's large writes keep their order, and stay out of other tenants' commits."""

import asyncio
import random
import secrets
from contextlib import asynccontextmanager

import pytest

from marina.core.commands import Launch, StartItem
from marina.core.refusals import Cause
from marina.store.commits import ADD_STEP, PUT_PART
from marina.store.database import DatabaseUnavailable, DiskFull
from marina.store.steps import read_history
from marina_engine import loading
from marina_engine.committer import Committer, PendingWrites
from marina_engine.memory import WRITE_BYTES
from testbed.fleet import Fleet, eventually
from testbed.models import instances, list_type, model, net, task
from tests.engine.driving import TenantDriver

MANY = model(
    net(
        "Many",
        "start > Each > end",
        task("Each", reads="text", instances=instances("parts")),
        inputs={"text": "string", "parts": "List"},
    ),
    schema=list_type(),
)


class Channel:
    """Appends the rows of each commit to a list, after `before` has let it."""

    def __init__(self, rows, before):
        self.rows, self.before = rows, before

    async def commit(self, batch):
        await self.before()
        self.rows += batch[ADD_STEP]

    def close(self):
        pass


async def nothing():
    pass


@asynccontextmanager
async def committing(first=nothing, second=nothing, connect=nothing):
    """Gives a running committer, and the rows that it has committed."""
    rows = []

    async def open_channel():
        await connect()
        return Channel(rows, second)

    committer = Committer(Channel(rows, first), open_channel)
    async with asyncio.timeout(60), asyncio.TaskGroup() as tasks:
        running = [tasks.create_task(run()) for run in (committer.run, committer.run_isolated)]
        yield committer, rows
        for one in running:
            one.cancel()


def submit(committer, *rows):
    committer.submit(PendingWrites([(ADD_STEP, row) for row in rows]))


async def test_others_commit_while_an_isolated_tenant_does():
    gate = asyncio.Event()
    async with committing(second=gate.wait) as (committer, rows):
        submit(committer, (1, "before"), (2, "before"))
        submit(committer, (1, "large"))
        committer.isolate(1)
        await committer.barrier(2)
        submit(committer, (1, "after"), (2, "after"))
        await committer.barrier(2)
        assert rows == [(2, "before"), (2, "after")]
        gate.set()
        await committer.barrier(1)
        assert rows[2:] == [(1, "before"), (1, "large"), (1, "after")]


async def test_small_writes_behind_a_large_one_share_commits_again():
    commits = []

    async def once():
        commits.append(len(rows))
        submit(committer, (1, "small"))
        await committer.barrier(2)

    async with committing(second=once) as (committer, rows):
        submit(committer, (1, "large"))
        committer.isolate(1)
        await eventually(lambda: len(rows) > 1)
    assert rows == [(1, "large"), (1, "small")] and commits == [0]


@pytest.mark.parametrize("seed", range(12))
async def test_each_tenant_keeps_its_order_whatever_happens(seed):
    chance, sent, full_disks = random.Random(seed), [], seed % 2

    async def write():
        await asyncio.sleep(chance.choice((0, 0, 0.001, 0.004)))
        if full_disks and chance.random() < 0.1:
            raise DiskFull

    async def connect():
        if chance.random() < 0.5:
            raise DatabaseUnavailable(Cause.UNAVAILABLE, "too many connections")

    def of(tenant, rows):
        return [row for row in rows if tenant in (0, row[0])]

    async def check_barrier(tenant, earlier):
        await committer.barrier(tenant)
        assert full_disks or set(of(tenant, sent[:earlier])) <= set(rows)

    async with committing(write, write, connect) as (committer, rows):
        async with asyncio.TaskGroup() as barriers:
            for number in range(150):
                tenants = chance.sample((1, 2, 3), chance.choice((1, 1, 2)))
                sent += (new := [(tenant, number) for tenant in tenants])
                submit(committer, *new)
                if chance.random() < 0.15:
                    committer.isolate(tenants[0])
                if chance.random() < 0.15:
                    barriers.create_task(check_barrier(chance.randrange(4), len(sent)))
                await asyncio.sleep(chance.choice((0, 0, 0.001)))
        while len(rows) < len(sent):
            await committer.barrier()
    for tenant in (1, 2, 3):
        assert of(tenant, rows) == of(tenant, sent)


async def test_nothing_follows_an_isolated_commit_whose_outcome_is_unknown():
    begun, gate = asyncio.Event(), asyncio.Event()

    async def lose_the_connection():
        begun.set()
        await gate.wait()
        raise ConnectionResetError

    with pytest.raises(ExceptionGroup) as ended:
        async with committing(second=lose_the_connection) as (committer, rows):
            submit(committer, (1, "large"))
            committer.isolate(1)
            await begun.wait()
            submit(committer, (1, "after"))
            asyncio.get_running_loop().call_later(0.01, gate.set)
            await committer.barrier()
    assert ended.group_contains(ConnectionResetError) and not rows


def many(text, count):
    parts = "".join(f"<item>{number}</item>" for number in range(count))
    return Launch(f"<Many><text>{text}</text><parts>{parts}</parts></Many>")


def before_isolated_commits(fleet, before):
    committer = fleet.engines[1].epoch.context.committer
    open_channel = committer._open_channel

    async def open_watched():
        channel = await open_channel()
        commit = channel.commit

        async def watched(batch):
            await before(batch)
            await commit(batch)

        channel.commit = watched
        return channel

    committer._open_channel = open_watched


async def test_steps_that_multiply_their_data_commit_one_by_one_beside_a_quiet_tenant(database_url):
    async with Fleet(database_url, engines=1) as fleet:
        noisy, quiet = (
            await TenantDriver.open(fleet, "ede", MANY),
            await TenantDriver.open(fleet, "tiel"),
        )
        text, sizes, gate = secrets.token_hex(6000), [], asyncio.Event()
        numbers = [await noisy.launch(many(text, 200)) for _ in range(5)]

        async def note(batch):
            sizes.append(sum(len(row[-1]) for row in batch.get(PUT_PART, ())))
            await gate.wait()

        before_isolated_commits(fleet, note)
        starts = asyncio.gather(*(noisy.run(number, StartItem(":Each")) for number in numbers))
        await eventually(lambda: sizes)
        await quiet.count_to(await quiet.launch(), 1)
        gate.set()
        await starts
        assert len(sizes) == 5 and all(WRITE_BYTES < size < 2 * WRITE_BYTES for size in sizes)
        history, _ = await fleet.database.read(read_history, noisy.id, numbers[0])
        items = [one.event.item for one in history if hasattr(one.event, "item")]
        assert len({item.id for item in items if text in (item.data or "")}) == 200
        if database_url.startswith("postgresql"):
            await noisy.launch(many("a" * 100_000, 1))
            described = task("A", documentation="a" * 100_000)
            await fleet.upload("ede", model(net("Long", "start > A > end", described)))
            methods = "SELECT DISTINCT pg_column_compression(body) FROM case_parts"
            methods += " UNION SELECT pg_column_compression(document) FROM specifications"
            assert set(await noisy.sql(methods)) - {(None,)} == {("lz4",)}


async def test_a_large_case_is_read_only_when_there_is_room_for_it(sqlite_url, monkeypatch):
    async with Fleet(sqlite_url, engines=1) as fleet:
        noisy, read, whole_reads = await TenantDriver.open(fleet, "ede", MANY), loading._read, []
        numbers = [await noisy.launch(many("a" * 3_000_000, 1)) for _ in range(4)]
        for number in numbers:
            fleet.engines[1].epoch.cache.drop((await noisy.place(number)).local_id)

        def noting(connection, tenant_id, number, large_too):
            whole_reads.extend([number] * large_too)
            return read(connection, tenant_id, number, large_too)

        monkeypatch.setattr(loading, "_read", noting)
        await asyncio.gather(*map(noisy.view, numbers))
        assert sorted(whole_reads) == numbers


async def test_an_isolated_commit_is_fenced(database_url):
    async with Fleet(database_url, engines=1) as fleet:
        noisy = await TenantDriver.open(fleet, "ede", MANY)

        async def replace_the_engine(batch):
            await noisy.sql("UPDATE engines SET epoch = epoch + 1, holder = ''")

        before_isolated_commits(fleet, replace_the_engine)
        launch = asyncio.create_task(noisy.launch(many("a" * 2 * WRITE_BYTES, 1)))
        await fleet._running[1]
        assert not launch.done() and await noisy.sql("SELECT count(*) FROM cases") == [(0,)]
        launch.cancel()
