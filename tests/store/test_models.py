import gc
import re

from marina.core.model import Specification
from testbed.fleet import Fleet
from tests.engine.driving import COUNTER, TenantDriver


def models_in_memory():
    return sum(type(one) is Specification and one.uri == "evicted" for one in gc.get_objects())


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
