"""The admin port of an in-process fleet, and cases to look at through it."""

import contextlib

import httpx

from management.app import create_app
from management.settings import ManagementSettings
from tests.fleet import KEY, serving

TOKEN = "a-token-for-tests"


@contextlib.asynccontextmanager
async def administered(fleet, key=KEY):
    """An HTTP client for /api/v1, which also knows the `fleet`, `office` and `url`."""
    public_url = fleet.urls[0] if fleet.urls else ""
    app = create_app(
        ManagementSettings(
            database_url=fleet.database_url, key=key, admin_token=TOKEN, public_url=public_url
        )
    )
    headers = {"authorization": f"Bearer {TOKEN}"}
    async with (
        serving(app) as url,
        httpx.AsyncClient(base_url=f"{url}/api/v1", headers=headers, timeout=60) as client,
    ):
        client.fleet, client.office, client.url = fleet, app.state.office, url
        yield client
