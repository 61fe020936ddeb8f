"""Opens what Marina 0.1.0 stored, with today's code. docs/testing.md says how it was made."""

import contextlib
import json
import lzma
import sqlite3
from pathlib import Path
from types import SimpleNamespace

from marina.cli.backups import restore_from
from marina.node.folder import DataFolder
from marina_engine.automation.dispatcher import automation
from testbed.fleet import Fleet
from testbed.town import PortalTenant
from tests.automation.workers import ThreadWorkers
from tests.management.admin import administered
from tests.rest.api import HELLO

FILES = Path(__file__).with_name("0.1.0")


def unpacked(name):
    return lzma.decompress((FILES / f"{name}.xz").read_bytes())


FACTS = json.loads(unpacked("facts.json"))


def load_dump(url, request, folder):
    if url.startswith("sqlite"):
        with contextlib.closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            connection.executescript(unpacked("sqlite.sql").decode())
    else:
        server = request.getfixturevalue("postgresql")
        (dump := server.folder / f"{folder.name}.sql").write_bytes(unpacked("postgresql.sql"))
        server.run("psql", "--no-psqlrc", "-1", "-v", "ON_ERROR_STOP=1", "-f", dump, url)


async def import_archive(fleet):
    await fleet.add_tenant("venlo")  # it takes the ids that the archive's tenant had
    await fleet.upload("venlo", HELLO)
    async with administered(fleet) as admin:
        response = await admin.post(
            "/imports?live=true", content=(FILES / "tenant.marina").read_bytes()
        )
    assert response.status_code == 201, response.text


@contextlib.asynccontextmanager
async def opened(source, url, request, folder):
    """Opens it as a `PortalTenant`. Its webhook's address is outside the callback networks."""
    if source == "database":
        load_dump(url, request, folder)
    elif source == "backup":
        with (FILES / "backup.marina").open("rb") as file:
            await restore_from(DataFolder(folder), url, file, lambda: None, live=True)
    extensions = [automation(ThreadWorkers())]
    async with Fleet(url, extensions=extensions, networks="127.0.0.1/32") as fleet:
        if source == "archive":
            await import_archive(fleet)
        tenant = await fleet.router.tenant("ede")
        secrets = {name: FACTS[name] for name in ("api_key", "yawl_password")}
        town = PortalTenant(fleet, SimpleNamespace(id=tenant.id, name="ede", **secrets))
        try:
            yield town
        finally:
            await town.close()
