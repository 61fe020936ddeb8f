"""What the portal shows of a tenant's YAWL side."""

import pytest

pytestmark = pytest.mark.asyncio(loop_scope="module")
LISTENER = "http://127.0.0.1:1/worklets/ix"


async def test_an_administrator_sees_the_listeners_and_an_unfinished_move(town):
    admin = await town.admin()
    await town.yawl("ia", "holdTenant")
    await town.yawl("ix", "addInterfaceXListener", listenerURI=LISTENER)
    await admin.get("/settings")
    assert LISTENER in admin.text
    assert "marina finish-import" in admin.text
    await town.yawl("ia", "releaseTenant")
    await town.yawl("ix", "removeInterfaceXListener", listenerURI=LISTENER)
    await admin.get("/settings")
    assert LISTENER not in admin.text
    assert "marina finish-import" not in admin.text
