import json
import stat
from collections import Counter

import httpx
import pytest

from marina import Client
from marina.cli import demo
from marina.cli.demo.simulation import TownSimulation
from marina.cli.demo.towns import TOWNS
from testbed.deployment import Operator
from testbed.town import Visitor
from tests.management.admin import TOKEN, administered


@pytest.fixture(scope="module")
def admin_url(background):
    with background.entered(administered(background.fleet)) as admin:
        yield admin.url


async def offered_to(url, login, password):
    visitor = Visitor(url)
    async with visitor.http:
        await visitor.get("/login")
        await visitor.post("/login", login=login, password=password)
        return await visitor.offered()


def test_the_demo_fills_two_towns_once_and_keeps_them_busy(background, admin_url, tmp_path, capsys):
    url = background.fleet.url
    demo.run(url, admin_url, TOKEN, tmp_path, rounds=0)
    welcome = capsys.readouterr().out
    demo.run(url, admin_url, TOKEN, tmp_path, rounds=0)
    assert capsys.readouterr().out == welcome

    for town in TOWNS:
        kept = tmp_path / f"demo-{town.name}.json"
        login, portal = json.loads(kept.read_text()), f"{url}/portal/{town.name}"
        assert stat.S_IMODE(kept.stat().st_mode) == 0o600 and portal in welcome
        assert town.title in httpx.get(f"{portal}/login").text
        assert "Street party" in httpx.get(f"{url}/public/{town.name}/").text
        for name, password in login["passwords"].items():
            assert password in welcome and background.do(offered_to(portal, name, password))
        with Client(url, login["api_key"]) as client:
            found = list(client.cases.search())
            assert set(Counter(case.reference for case in found).values()) == {1}
            states = {case.state for case in found}
            assert states == {"completed", "running", "cancelled", "suspended", "scheduled"}
            assert len(list(client.incidents.list())) == 1
            tasks = client.specifications.get("permit").tasks
            with_work = {task.id for task in tasks if task.kind != "empty"}
            assert {"Heritage", "Invoice", "Payment"} - with_work == set(town.choices)
            waits = list(client.items.search(task="Payment"))
            assert bool(waits) == ("Payment" not in town.choices)
            [late] = client.cases.search(overdue=True)
            moved = client.cases.migrate(late.id, "2.0")
            assert moved.can_finish and client.cases.get(late.id).due_at == late.due_at

    with Client(url, login["api_key"]) as client:
        waiting, simulation = list(client.items.search()), TownSimulation(town, client)
        for _ in range(60):
            simulation.step()
        online = Counter(c.state for c in client.cases.search() if "online" in c.reference)
        assert online["completed"] and online["running"] <= 4
        assert list(client.items.search())[: len(waiting)] == waiting


def test_a_tenant_of_the_same_name_that_is_not_the_demos_is_left_alone(
    background, admin_url, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(demo, "TOWNS", [type(TOWNS[0])("real", "Real", "#000000", "", {})])
    key = Operator(admin_url, TOKEN).add_tenant("real")["api_key"]
    demo.run(background.fleet.url, admin_url, TOKEN, tmp_path, rounds=0)
    assert "left as it is" in capsys.readouterr().err
    assert not any(Client(background.fleet.url, key).specifications.list())
