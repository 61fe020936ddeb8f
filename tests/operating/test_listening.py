"""Where the two ports listen. Other addresses of loopback stand for open ones."""

import pytest

from marina.cli.commands.up import NodeOptions
from marina.node import launch
from marina.store.nodes import Role


@pytest.mark.parametrize("asked", [{}, {"admin_host": "127.0.0.3"}])
def test_the_admin_port_stays_on_loopback_unless_it_is_asked_for(asked):
    options = NodeOptions(host="127.0.0.2", admin_port=0, **asked)
    listeners = launch._bind(options.config(roles=tuple(Role), port=0, address="127.0.0.1"))
    with listeners[Role.ROUTER] as tenants, listeners[Role.MANAGEMENT] as admin:
        assert tenants.getsockname()[0] == "127.0.0.2"
        assert admin.getsockname()[0] == asked.get("admin_host", "127.0.0.1")
