"""Rotating the deployment's key, and moving secrets under a passphrase."""

import asyncio
import contextlib
import gzip
import io
import re
from urllib.parse import quote

import httpx
import pyrage
import pytest
from sqlalchemy import select

from marina.cli.backups import back_up, restore_from
from marina.cli.key_rotation import rotate
from marina.core.refusals import Refusal
from marina.node.folder import DataFolder
from marina.store.connect import open_database
from marina.store.key_rotation import begin_rotation
from marina.store.migrate import all_tables
from marina.store.nodes import (
    Node,
    Policy,
    initialise_installation,
    read_installation,
    record_node_heartbeat,
    set_policy,
)
from marina.store.secrets import Vault
from marina.store.tenant_secrets import list_secrets
from testbed.fleet import KEY, eventually, serving
from tests.management.admin import IDENTITY, administered, can_log_in, for_operator
from tests.rest.api import Api
from tests.rest.test_webhooks import Receiver

SECRET = {"value": "the-registers-token", "hosts": ["example.org"]}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name in ("MARINA_KEY", "MARINA_KEY_FILE"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "key").write_text(KEY)
    return DataFolder(tmp_path / "data")


@contextlib.asynccontextmanager
async def tenant_of(fleet):
    await fleet.database.write(initialise_installation, fleet.vault)
    async with httpx.AsyncClient(timeout=90, trust_env=False) as http:
        api = await Api.of_new_tenant(fleet, http)
        await api.call("PUT", "/secrets/register", SECRET)
        yield api


def sealed_values(connection):
    """All that looks sealed, in whatever column."""
    rows = (
        row for table in all_tables().sorted_tables for row in connection.execute(select(table))
    )
    return [found for row in rows for found in re.findall(r"gAAAAA[\w-]{40,}=*", str(tuple(row)))]


async def test_all_is_sealed_anew_while_a_router_serves(any_fleet, folder):
    fleet, receiver = any_fleet, Receiver()
    fleet.router.vault.key_files = folder.keys
    async with tenant_of(fleet) as api, serving(receiver, lifespan="off") as url:
        await fleet.database.write(set_policy, Policy(smtp_url=fleet.vault.seal("smtp://a:b@c")))
        await api.call("PUT", "/secrets/hook", {"value": "hook-token", "hosts": [url]})
        asked = {"url": url, "events": ["case.started"], "headers": {"X-Key": "${secret:hook}"}}
        webhook = await api.post("/webhooks", asked, key="once")
        await api.upload()

        rotation = asyncio.create_task(rotate(folder, fleet.database_url, 0.5, print))
        rounds = 0
        while not rotation.done():
            await api.call("PUT", f"/secrets/s{rounds % 20}", SECRET)
            assert await can_log_in(fleet, api.tenant.name, api.tenant.yawl_password)
            await api.launch()
            rounds += 1
        assert await rotation >= 6 and folder.promote_next_key()

        await api.launch()
        await eventually(lambda: len(receiver.heard) > rounds)
        assert await api.post("/webhooks", asked, key="once") == webhook
    assert len(receiver.verified(webhook["secret"])) > rounds
    assert {headers["x-key"] for _, headers in receiver.heard} == {"hook-token"}
    new = Vault(folder.key())
    assert new.key != KEY and folder.keys() == [new.key]
    assert "smtp://a:b@c" in map(new.unseal, (values := await fleet.database.read(sealed_values)))
    assert all(map(new.unseal, values))
    with pytest.raises(Refusal):
        fleet.router.vault.unseal(Vault(KEY).seal("forged with the old key"))


async def test_a_rotation_needs_every_node_and_one_that_is_cut_off_loses_nothing(
    fleet, folder, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr("marina.store.key_rotation._NODES_SECONDS", 0)
    monkeypatch.setattr("marina.store.nodes.NODE_LEASE_MS", 10**9)
    async with tenant_of(fleet) as api:
        node = ("other", (), "127.0.0.1", 1, 1, 0, 0, (), (), ())
        await fleet.database.write(record_node_heartbeat, Node(*node))
        with pytest.raises(Refusal, match="do not have the next key: other"):
            await rotate(folder, fleet.database_url, 0, print)
        assert (
            await fleet.database.read(read_installation)
        ).key_state.key_check == fleet.vault.check

        new = Vault(folder.keys()[-1])
        await fleet.database.write(record_node_heartbeat, Node(*node, next_key_check=new.check))
        await begin_rotation(fleet.database, fleet.vault, new)
        # A router whose node lacks the key holds its calls until the file is there.
        await eventually(lambda: "Give this node the new one" in caplog.text)
        await eventually(lambda: not fleet.router.heartbeat.is_current())
        fleet.router.vault.key_files = folder.keys
        await eventually(lambda: fleet.router.vault.key == new.key)
        assert await can_log_in(fleet, api.tenant.name, api.tenant.yawl_password)

    # Even a backup of this moment is whole, and the rotation goes on in its restored copy.
    await back_up(folder, fleet.database_url, file := io.BytesIO(), for_operator, lambda *_: None)
    (tmp_path / "copy").mkdir()
    await restore_from(
        copy := DataFolder(tmp_path / "copy"), "", file, lambda: None, lambda: IDENTITY
    )
    assert await rotate(copy, "", 0, print) == 2 and copy.keys() == [new.key]
    database = open_database(copy.database_url)
    assert SECRET["value"] in map(new.unseal, await database.read(sealed_values))
    await database.close()


async def test_an_archive_gives_its_secrets_only_for_its_passphrase(fleet):
    passphrase = {"marina-passphrase": quote("één lange zin, 100%")}
    async with tenant_of(fleet) as api, administered(fleet) as admin:
        path = f"/tenants/{api.tenant.name}/archive"
        for_recipient = gzip.decompress((await admin.get(path)).content)
        del admin.headers["marina-recipients"], admin.headers["marina-identity"]
        for headers in ({}, {"marina-passphrase": "short"}, {"marina-recipients": IDENTITY}):
            refused = await admin.get(path, headers=headers)
            assert (refused.status_code, IDENTITY in refused.text) == (422, False)
        archive = (await admin.get(path, headers=passphrase)).content
        assert SECRET["value"].encode() not in gzip.decompress(archive)
        for headers in ({}, {"marina-identity": IDENTITY}, {"marina-archive-key": KEY}):
            refused = await admin.post("/imports?name=no", content=archive, headers=headers)
            assert (refused.status_code, "secrets" in refused.text) == (422, True)
        done = await admin.post("/imports?name=copy&live=true", content=archive, headers=passphrase)
        assert done.status_code == 201, done.text
    [secret] = await (await fleet.router.tenant("copy")).read(list_secrets)
    assert fleet.vault.unseal(secret.secret) == SECRET["value"]

    # As the manual says: with nothing but age and Fernet.
    armoured = re.search(rb"(?ms)^-----BEGIN AGE.*?^-----END AGE[^\n]*\n", for_recipient)[0]
    key = pyrage.decrypt(armoured, [pyrage.x25519.Identity.from_str(IDENTITY)]).decode()
    tokens = re.findall(rb"gAAAAA[\w-]{40,}=*", for_recipient)
    assert SECRET["value"] in [Vault(key).unseal(one.decode()) for one in tokens]
