"""Receivers drop an id that they have seen, so only a true repeat may have one."""

import contextlib
import hashlib
import io
import json

import httpx
import pytest
from sqlalchemy import update
from starlette.requests import Request
from starlette.responses import Response

from marina.cli.backups import back_up, restore_from
from marina.node.folder import DataFolder
from marina.store.tables import tenants
from marina_engine.automation.dispatcher import automation
from testbed.fleet import KEY, Fleet, eventually, serving
from testbed.models import model, net, task
from tests.automation.workers import ThreadWorkers
from tests.management.admin import IDENTITY, administered, for_operator
from tests.rest.api import Api


class Partner:
    """Takes webhooks and calls of `Http`, and notes the id of each under the word that it holds."""

    def __init__(self):
        self.status, self.ids = 503, {}

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        body, is_event = await request.body(), "webhook-id" in request.headers
        header = "webhook-id" if is_event else "idempotency-key"
        word = json.loads(body)["data"]["data"]["body"] if is_event else body.decode()
        self.ids.setdefault((header, word), set()).add(request.headers[header])
        await Response(status_code=self.status)(scope, receive, send)

    async def heard(self, word):
        keys = [(header, word) for header in ("webhook-id", "idempotency-key")]
        await eventually(lambda: all(key in self.ids for key in keys))
        return {one for key in keys for one in self.ids.pop(key)}


@contextlib.asynccontextmanager
async def deployed(url):
    fleet = Fleet(url, engines=1, extensions=[automation(ThreadWorkers())])
    async with fleet, administered(fleet) as admin, httpx.AsyncClient() as http:
        yield fleet, admin, http


async def calling_tenant(fleet, http, url):
    api = Api(fleet, await fleet.add_tenant(), http)
    attributes = {"url": url, "backoff": "0.05", "retries": "30"}
    call = task("Call", codelet="Http", reads="body", attributes=attributes)
    await api.upload(model(net("Net", "start > Call > end", call, inputs={"body": "string"})))
    await api.post("/webhooks", {"url": url, "events": ["case.started"]})
    return api


@pytest.mark.parametrize("way", ["restore", "import"])
async def test_new_calls_get_new_ids_and_repeats_keep_theirs(way, sqlite_url, tmp_path):
    partner, backup, folder = Partner(), io.BytesIO(), DataFolder(tmp_path)
    (tmp_path / "key").write_text(KEY)
    async with serving(partner, lifespan="off") as url:
        async with deployed(sqlite_url) as (fleet, admin, http):
            api = await calling_tenant(fleet, http, url)
            await api.launch("Net", {"body": "unanswered"})
            unanswered = await partner.heard("unanswered")
            await fleet.restart()  # so that no case numbers are reserved
            await back_up(folder, sqlite_url, backup, for_operator, lambda *_: None)
            archive = (await admin.get("/tenants/ede/archive")).content
            lost_case = await api.launch("Net", {"body": "lost"})
            lost = await partner.heard("lost")

        partner.status, partner.ids, new_url = 200, {}, f"sqlite:///{tmp_path}/new.db"
        if way == "restore":
            await restore_from(folder, new_url, backup, lambda: None, lambda: IDENTITY, live=True)
        async with deployed(new_url) as (api.fleet, admin, api.http):
            if way == "import":
                (
                    await admin.post("/imports?name=moved&live=true", content=archive)
                ).raise_for_status()
            assert await partner.heard("unanswered") == unanswered
            assert (await api.launch("Net", {"body": "new"}))["id"] == lost_case["id"]
            assert not await partner.heard("new") & lost


async def test_a_call_from_before_the_upgrade_keeps_the_key_that_0_1_0_gave_it(sqlite_url):
    partner = Partner()
    async with serving(partner, lifespan="off") as url, deployed(sqlite_url) as (fleet, _, http):
        api = await calling_tenant(fleet, http, url)
        upgraded_later = update(tenants).values(timed_ids_since=2**50)
        await (await fleet.router.tenant("ede")).change(
            lambda c, _: c.execute(upgraded_later).rowcount
        )
        await api.launch("Net", {"body": "old"})
        assert hashlib.sha256(b"ede 1.1:Call").hexdigest()[:32] in await partner.heard("old")
