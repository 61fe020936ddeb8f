"""The process of the admin port and the controller."""

import asyncio
import socket

from marina.node.child import SupervisorLink
from marina.node.serving import Server
from marina.node.settings import ProcessConfig
from marina.store.secrets import Vault
from marina_management.app import create_app
from marina_management.controller import Controller
from marina_management.settings import ManagementSettings


def main(config: ProcessConfig, supervisor_link: SupervisorLink) -> None:
    settings = ManagementSettings(
        database_url=config.node_config.database_url,
        key=config.key,
        admin_token=config.admin_token,
        public_url=config.policy.public_url,
    )
    supervisor_link.run(_run(Server(create_app(settings)), config, supervisor_link))


async def _run(server: Server, config: ProcessConfig, supervisor_link: SupervisorLink) -> None:
    async def open_port() -> None:
        await asyncio.to_thread(supervisor_link.opened.wait)
        await server.start_accepting(socket.socket(fileno=config.listener))
        await asyncio.Event().wait()

    node_config = config.node_config
    controller = Controller(
        node_config.database_url, Vault(config.key), node_config.routers, config.policy.balancer
    )
    async with server.running():
        await supervisor_link.until_stopping(controller.run(), open_port())
