"""The process of the admin port and the controller."""

import asyncio
import socket

from management.app import create_app
from management.controller import Controller
from management.settings import ManagementSettings
from marina.hosting.child import Tether
from marina.hosting.serving import Server
from marina.hosting.settings import Orders
from store.secrets import Vault


def main(orders: Orders, tether: Tether) -> None:
    settings = ManagementSettings(
        database_url=orders.wishes.database_url,
        key=orders.key,
        admin_token=orders.admin_token,
        public_url=orders.policy.public_url,
    )
    tether.run(_run(Server(create_app(settings)), orders, tether))


async def _run(server: Server, orders: Orders, tether: Tether) -> None:
    async def open_port() -> None:
        await asyncio.to_thread(tether.opened.wait)
        await server.open_door(socket.socket(fileno=orders.listener))
        await asyncio.Event().wait()

    wishes = orders.wishes
    controller = Controller(
        wishes.database_url, Vault(orders.key), wishes.routers, orders.policy.balancer
    )
    async with server.running():
        await tether.until_stopping(controller.run(), open_port())
