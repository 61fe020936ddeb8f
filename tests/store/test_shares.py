"""One tenant's slow queries at a router, and another tenant's calls meanwhile."""

import asyncio
import threading

import httpx
from sqlalchemy.util import await_only

from marina.store import search
from testbed.fleet import eventually


async def test_a_tenants_slow_searches_leave_connections_for_another(any_fleet, monkeypatch):
    busy, quiet = await any_fleet.add_tenant("busy"), await any_fleet.add_tenant("quiet")
    begun, over, search_cases = [], threading.Event(), search.search_cases

    def slow_for_one(connection, tenant_id, *wanted):
        if tenant_id == busy.id:
            begun.append(tenant_id)
            if connection.dialect.name == "sqlite":  # which has a thread for each query
                over.wait()
            else:
                await_only(eventually(over.is_set, 120))
        return search_cases(connection, tenant_id, *wanted)

    monkeypatch.setattr(search, "search_cases", slow_for_one)
    async with httpx.AsyncClient(base_url=f"{any_fleet.url}/api/v1", timeout=60) as http:

        def get(path, tenant):
            return http.get(path, headers={"Authorization": f"Bearer {tenant.api_key}"})

        await get("/me", busy)
        flood = asyncio.gather(*(get("/cases", busy) for _ in range(20)))
        try:
            await eventually(lambda: len(begun) >= 3)
            assert (await get("/cases", quiet)).status_code == 200
            assert len(begun) == 3
        finally:
            over.set()
            assert {reply.status_code for reply in await flood} == {200}
