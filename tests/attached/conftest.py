import pytest
import pytest_asyncio

from marina_router.attached import upkeep
from tests.attached.stand_in import Site


@pytest.fixture(scope="module", autouse=True)
def quick_upkeep():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(upkeep, "LOOK_SECONDS", 0.05)
        patch.setattr(upkeep, "SYNC_SECONDS", 0.1)
        patch.setattr(upkeep, "RETRY_SECONDS", 0.2)
        yield


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared_site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    async with Site.running(f"sqlite:///{folder}/marina.db", folder) as running:
        yield running


@pytest_asyncio.fixture(loop_scope="module")
async def site(shared_site):
    yield shared_site
    for engine in (await shared_site.admin.get("/engines")).json()["items"]:
        if engine.get("yawl_url"):
            await shared_site.admin.post(
                f"/engines/{engine['id']}/detach", json={"abandon_cases": True}
            )
