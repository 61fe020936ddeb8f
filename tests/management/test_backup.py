import gzip
import io
import json

import pytest
from alembic import command

from marina.cli.backups import back_up, restore_from
from marina.core.refusals import Refusal
from marina.node.folder import DataFolder
from marina.store.archive import Kind, Reader
from marina.store.backup import header_for, restore_backup, write_backup
from marina.store.connect import open_database
from marina.store.fleet import list_engines, list_routers
from marina.store.migrate import alembic_config, is_current
from marina.store.nodes import initialise_installation
from marina.store.tenants import TenantSettings, add_tenant, find_tenant
from testbed.fleet import KEY, Fleet
from tests.engine.driving import TenantDriver
from tests.management.admin import IDENTITY, RECIPIENT, can_log_in, for_operator, marina


def unseen(*_):
    pass


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name in ("MARINA_KEY", "MARINA_KEY_FILE"):
        monkeypatch.delenv(name, raising=False)

    def make(name, key=""):
        (path := tmp_path / name).mkdir()
        if key:
            (path / "key").write_text(key)
        return DataFolder(path)

    return make


@pytest.mark.parametrize("target", ["sqlite", "postgresql"])
async def test_a_running_deployment_comes_back_in_either_database(
    any_fleet, target, folder, request
):
    new = folder("new")
    on_sqlite = target == "sqlite"
    url = new.database_url if on_sqlite else request.getfixturevalue("postgresql").new_database()
    desk, other = await TenantDriver.open(any_fleet), await any_fleet.add_tenant("venlo")
    number = await desk.launch()
    await desk.count_to(number, 4)
    view, file = await desk.view(number), io.BytesIO()
    await back_up(folder("old", KEY), any_fleet.database_url, file, for_operator, unseen)
    await desk.count_to(number, 5)

    await restore_from(new, url, file, unseen, lambda: IDENTITY, live=True)

    assert new.key(create=False) == KEY
    database = open_database(url)
    assert [one.address for one in await database.read(list_engines)] == ["", ""]
    assert await database.read(list_routers) == []
    await database.close()
    async with Fleet(url) as desk.fleet:
        assert await desk.view(number) == view
        await desk.count_to(number, -1)
        assert await desk.launch() > number
        assert await can_log_in(desk.fleet, "venlo", other.yawl_password)
        assert (await desk.fleet.add_tenant("zwolle")).id > other.id
    with pytest.raises(Refusal, match="already holds"):
        await restore_from(new, url, file, unseen, lambda: IDENTITY)


async def test_a_backup_of_an_older_schema_is_upgraded_and_a_cut_one_leaves_nothing(
    tmp_path, empty_database_url
):
    old, new, file = (
        open_database(f"sqlite:///{tmp_path}/old"),
        open_database(empty_database_url),
        io.BytesIO(),
    )
    await old.write(lambda c: command.upgrade(alembic_config(c), "0001"))
    await old.write(add_tenant, "ede", TenantSettings())
    await old.snapshot(lambda c: write_backup(c, file, header_for(c, Kind.BACKUP, {}), unseen))

    with pytest.raises(Refusal, match="cut short"):
        cut = io.BytesIO(file.getvalue()[:-4])
        await new.write(restore_backup, Reader(cut, Kind.BACKUP), unseen)
    await new.write(restore_backup, Reader(file, Kind.BACKUP), unseen)

    assert await new.read(is_current)
    assert await new.read(find_tenant, "ede")
    await old.close()
    await new.close()


async def test_a_backup_is_never_paired_with_the_wrong_key(fleet, folder):
    await fleet.database.write(initialise_installation, fleet.vault)
    wrong, file = folder("wrong", "another key"), io.BytesIO()
    with pytest.raises(Refusal, match="another key"):
        await back_up(wrong, fleet.database_url, io.BytesIO(), for_operator, unseen)
    with pytest.raises(Refusal, match="no database"):
        await back_up(wrong, "", io.BytesIO(), for_operator, unseen)
    await back_up(folder("right", KEY), fleet.database_url, file, None, unseen)

    assert KEY not in str(Reader(file, Kind.BACKUP).header)
    with pytest.raises(Refusal, match="another key"):
        await restore_from(wrong, "", file, unseen)
    with pytest.raises(Refusal, match="without its key"):
        await restore_from(folder("keyless"), "", file, unseen)
    assert await restore_from(folder("new", KEY), "", file, unseen) > 0


async def test_the_commands_write_a_private_file_and_fill_a_new_folder(fleet, tmp_path):
    file, new = tmp_path / "all.marina", tmp_path / "new"
    (identity := tmp_path / "identity").write_text(f"# public key: {RECIPIENT}\r\n{IDENTITY}\r\n")
    backup = ("backup", file, "--data", tmp_path)
    code, _, errors = await marina(*backup, MARINA_KEY=KEY)
    assert (code, "--recipient" in errors, file.exists()) == (1, True, False)
    code, out, _ = await marina(*backup, "--recipient", RECIPIENT, "--json", MARINA_KEY=KEY)
    assert (code, file.stat().st_mode & 0o777) == (0, 0o600)
    assert KEY.encode() not in gzip.decompress(file.read_bytes())
    rows = json.loads(out)["rows"]
    code, _, errors = await marina(*backup, "--no-key", MARINA_KEY=KEY)
    assert (code, "--force" in errors) == (4, True)
    code, out, _ = await marina("restore", file, "--data", new, "--identity", identity)
    assert (code, f"Restored {rows} rows" in out) == (0, True)
    assert DataFolder(new).key(create=False) == KEY
    key_of = ("--key-of", file, "--identity", identity)
    assert (await marina("make-secrets", tmp_path / "secrets", *key_of))[0] == 0
    assert DataFolder(tmp_path / "secrets/marina").key(create=False) == KEY
