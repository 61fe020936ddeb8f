import asyncio

from typer.testing import CliRunner

from marina.cli.main import build
from testbed import fleet as fleets
from testbed.fleet import Fleet
from testbed.town import PortalTenant
from tests.management.admin import administered
from tests.management.test_transfer import exported
from tests.offline.clinic import CLINIC, laptop_with, schedule_visit


async def checkouts(fleet, tenant, *arguments):
    settings = {"MARINA_URL": fleet.url, "MARINA_API_KEY": tenant.api_key}
    command = ["checkouts", *map(str, arguments)]
    result = await asyncio.to_thread(CliRunner().invoke, build(), command, env=settings)
    return str(result.exception or result.stdout)


async def test_the_command_line_returns_work_to_a_deployment_with_another_key(
    tmp_path, monkeypatch
):
    file = tmp_path / "visit.offline"
    async with Fleet(f"sqlite:///{tmp_path}/source.db", 1) as source, administered(source) as admin:
        town = PortalTenant(source, ede := await source.add_tenant("ede"))
        await town.upload(CLINIC)
        item = f"{await schedule_visit(town)}:Look_up_client"
        checkout = (await checkouts(source, ede, "take", item, file)).split()[1]
        async with laptop_with(file, town) as laptop:
            await laptop.visit()
        assert "already exists" in await checkouts(source, ede, "download", checkout, file)
        archive = await exported(admin)
    monkeypatch.setattr(fleets, "KEY", "another key")
    async with (
        Fleet(f"sqlite:///{tmp_path}/target.db", 1) as target,
        administered(target, "another key") as admin,
    ):
        await target.upload((await target.add_tenant("urk")).name, CLINIC)  # it takes ede's ids
        assert (await admin.post("/imports?live=true", content=archive)).is_success
        assert "Completed tasks: 5" in await checkouts(target, ede, "return", file)
        assert "already been returned" in await checkouts(target, ede, "return", file)
        assert "S-17" in await checkouts(target, ede, "show", checkout)
