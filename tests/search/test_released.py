"""What 0.1.0 stored can be searched after an upgrade, a restore and an import."""

import pytest

from testbed.fleet import eventually
from tests.released.opening import opened


@pytest.mark.parametrize("source", ["database", "backup", "archive"])
async def test_every_stored_case_is_found(source, empty_database_url, request, tmp_path):
    async with opened(source, empty_database_url, request, tmp_path) as town:

        async def cases(**params):
            return await town.api("GET", "/cases", params={"limit": 1000, **params})

        async def is_built():
            return (await cases(q="a")).is_success

        await eventually(is_built)
        named = [one for one in (await cases()).json()["items"] if one["reference"]]
        assert len(named) > 5
        for case in named:
            found = (await cases(q=case["reference"].upper())).json()["items"]
            assert case["id"] in [one["id"] for one in found]
        assert (await cases(where="cost>0")).json()["items"]
