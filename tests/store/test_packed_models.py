"""Packed models give what their documents give, and are only ever a cache."""

import enum
import os
import pickle
import zlib

import pytest
from sqlalchemy import delete, func, select, update

from marina.core import model
from marina.core.reader import read_stored
from marina.runtime.background import BackgroundTasks
from marina.store import model_cache
from marina.store.erasure import mark_removed
from marina.store.model_cache import ModelCache
from marina.store.packed_models import ParsedFile, pack, packed_models, store_packed, unpack
from marina.store.specifications import add_specifications
from testbed.corpus import ROOT
from testbed.fleet import Fleet, eventually
from tests.engine.driving import COUNTER

CALLS_A_FUNCTION = zlib.compress(pickle.dumps(os.getpid).replace(b".", b")R."))


@pytest.fixture
def xml_reads(monkeypatch):
    documents = []

    def read(document):
        documents.append(document)
        return read_stored(document)

    monkeypatch.setattr(model_cache, "read_stored", read)
    return documents


async def add(fleet, tenant, document):
    file = (document, read_stored(document))
    return (await fleet.database.write(add_specifications, tenant.id, *file))[0]


def test_every_example_unpacks_as_it_was_read():
    paths = sorted((ROOT / "examples").rglob("*.yawl"))
    assert paths
    for path in paths:
        file = ParsedFile.of(document := path.read_text(), read_stored(document))
        assert repr(unpack(pack(file))) == repr(file), path


def test_a_python_that_pickles_enums_by_name_packs_models_too(monkeypatch):
    def by_name(member, protocol):
        return getattr, (type(member), member.name)

    file = ParsedFile.of(COUNTER, read_stored(COUNTER))
    for kind in vars(model).values():
        if isinstance(kind, enum.EnumType):
            monkeypatch.setattr(kind, "__reduce_ex__", by_name)
    assert b"getattr" in pickle.dumps(file)
    assert repr(unpack(pack(file))) == repr(file)


async def test_xml_is_read_only_until_this_release_has_packed_it(database_url, xml_reads):
    async with Fleet(database_url, engines=0, routers=0) as fleet:
        tenant = await fleet.add_tenant()
        record = await add(fleet, tenant, COUNTER)

        async def load_in_a_new_process():
            packing = BackgroundTasks()
            loaded = await ModelCache(fleet.database, None, packing).get(tenant.id, record.id)
            await eventually(lambda: not packing)
            assert repr([loaded]) == repr(read_stored(COUNTER))

        await load_in_a_new_process()
        assert not xml_reads
        for loss in (
            delete(packed_models),
            update(packed_models).values(reader="another release"),
            update(packed_models).values(body=b"damaged"),
            update(packed_models).values(body=CALLS_A_FUNCTION),
        ):
            await fleet.database.write(lambda connection, loss: connection.execute(loss), loss)
            await load_in_a_new_process()
            await load_in_a_new_process()
            assert xml_reads == [COUNTER]
            xml_reads.clear()

        await fleet.database.write(mark_removed, tenant.id)
        await fleet.database.write(store_packed, tenant.id, "too late", b"")
        late = select(func.count()).where(packed_models.c.digest == "too late")
        assert await fleet.database.read(lambda connection: connection.scalar(late)) == 0


async def test_a_tenants_other_models_and_dropped_ones_need_no_database(sqlite_url, monkeypatch):
    monkeypatch.setattr(model_cache, "_MOST_FILES", 1)
    async with Fleet(sqlite_url, engines=0, routers=0) as fleet:
        tenant = await fleet.add_tenant()
        documents = [COUNTER, COUNTER.replace("<version>0.1<", "<version>0.2<")]
        first, second = [await add(fleet, tenant, one) for one in documents]
        models = ModelCache(fleet.database, None)
        await models.get(tenant.id, first.id)
        monkeypatch.setattr(models, "_database", None)
        assert (await models.get(tenant.id, second.id)).version == "0.2"
        assert models.cached(tenant.id, first.id) is None
        assert (await models.get(tenant.id, first.id)).version == "0.1"
