"""The process of the admin port and the controller."""

import asyncio
import socket
from pathlib import Path

from marina.node.child import SupervisorLink
from marina.node.folder import DataFolder
from marina.node.serving import Server
from marina.node.settings import ProcessConfig
from marina.store.nodes import follow_key, read_key_state
from marina.store.polling import poll_forever
from marina_management.app import create_app
from marina_management.context import ManagementContext
from marina_management.controller import Controller
from marina_management.settings import ManagementSettings

_KEY_SECONDS = 0.5


def main(config: ProcessConfig, supervisor_link: SupervisorLink) -> None:
    settings = ManagementSettings(
        database_url=config.node_config.database_url,
        key=config.key,
        admin_token=config.admin_token,
        public_url=config.policy.public_url,
    )
    app = create_app(settings)
    supervisor_link.run(_run(Server(app), app.state.management, config, supervisor_link))


async def _run(
    server: Server,
    management: ManagementContext,
    config: ProcessConfig,
    supervisor_link: SupervisorLink,
) -> None:
    async def open_port() -> None:
        await asyncio.to_thread(supervisor_link.opened.wait)
        await server.start_accepting(socket.socket(fileno=config.listener))
        await asyncio.Event().wait()

    async def follow_rotation() -> None:
        follow_key(await management.database.read(read_key_state), vault)

    node_config, vault = config.node_config, management.vault
    vault.key_files = DataFolder(Path(node_config.data)).keys
    controller = Controller(
        node_config.database_url, vault, node_config.routers, config.policy.balancer
    )
    async with server.running():
        await supervisor_link.until_stopping(
            controller.run(), open_port(), poll_forever(follow_rotation, _KEY_SECONDS)
        )
