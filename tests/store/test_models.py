import gc
import re

from marina.core.model import Specification
from marina.store import model_cache
from testbed.fleet import Fleet
from tests.engine.driving import COUNTER, TenantDriver


def models_in_memory():
    return sum(type(one) is Specification and one.uri == "evicted" for one in gc.get_objects())


async def test_each_file_is_searched_for_a_text_only_once(any_fleet, monkeypatch):
    scanned, scan = [], model_cache.documents_contain

    def noting(connection, ids, text):
        scanned.extend(ids if text == "needle" else ())
        return scan(connection, ids, text)

    monkeypatch.setattr(model_cache, "documents_contain", noting)
    monkeypatch.setattr(model_cache, "_SCANNED_AT_ONCE", 2)
    ids = []
    for n, note in enumerate(("hay", "needle", "hay", "a needle")):
        desk = await TenantDriver.open(any_fleet, f"t{n}", f"{COUNTER}<!--{note}-->")
        ids.append(desk.specification.id)
    assert await any_fleet.router.models.mentioning("needle", ids[:3]) == [ids[1]]
    assert await any_fleet.router.models.mentioning("needle", ids) == [ids[1], ids[3]]
    assert scanned == ids


async def test_a_model_that_leaves_the_cache_is_freed_without_a_collection(sqlite_url, monkeypatch):
    document = re.sub(r'uri="\w+"', 'uri="evicted"', COUNTER)
    monkeypatch.setattr("marina.store.model_cache._DOCUMENT_BYTES", len(document) * 3)
    async with Fleet(sqlite_url, engines=1) as fleet:
        desks = [
            await TenantDriver.open(fleet, f"t{n}", f"{document}<!--{n}-->") for n in range(20)
        ]
        gc.collect()
        gc.disable()
        try:
            before = models_in_memory()
            for desk in desks:
                await desk.count_to(await desk.launch(), 1)
            assert 0 < models_in_memory() - before < 10
        finally:
            gc.enable()
