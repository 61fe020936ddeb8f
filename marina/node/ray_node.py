"""Starts the parts of Ray that Marina needs. `ray start` would add a dashboard and two monitors."""

# Ray's classes for this are not fully annotated.
# mypy: disable-error-code="no-untyped-call, arg-type, attr-defined"

import logging
import os
import shlex
from pathlib import Path

import psutil
import ray
from ray import _raylet
from ray._private import services
from ray._private.node import Node
from ray._private.parameter import RayParams

from marina.node.addresses import bind
from marina.node.machine import cores
from marina.node.settings import NodeConfig
from marina.store.nodes import Role
from marina_engine.automation.pools import pool_resources

_OBJECT_STORE_BYTES = 200 * 1024 * 1024
_NOT_IN_USE = -1
# The agent ends by itself unless its parent is the process that this variable names.
_AGAIN_AND_AGAIN = 'while kill -0 $PPID; do RAY_RAYLET_PID=$$ "$@"; sleep 1; done'


class RayNode(Node):
    def __init__(self, node_config: NodeConfig, head: tuple[str, int] | None, folder: Path) -> None:
        is_head, has_engines = Role.HEAD in node_config.roles, Role.ENGINE in node_config.roles
        files, sockets = str(folder / "current"), (folder / "sockets").readlink()
        with bind(node_config.address, 0) as free:
            agent_port = free.getsockname()[1]
        parameters = RayParams(
            node_ip_address=node_config.address,
            gcs_address=f"{head[0]}:{head[1]}" if head and not is_head else None,
            gcs_server_port=head[1] if head and is_head else None,
            num_cpus=(node_config.cores or cores()) if has_engines else 0,
            resources=pool_resources(node_config.pools) if has_engines else None,
            num_gpus=0,
            object_store_memory=_OBJECT_STORE_BYTES,
            temp_dir=files,
            raylet_socket_name=f"{sockets}/raylet-{os.getpid()}",
            plasma_store_socket_name=f"{sockets}/store-{os.getpid()}",
            no_monitor=True,
            include_dashboard=False,
            include_log_monitor=False,
            runtime_env_agent_port=agent_port,
        )
        super().__init__(parameters, head=is_head, shutdown_at_exit=False)
        if has_engines:
            ray.init(
                self.gcs_address,
                namespace="marina",
                log_to_driver=False,
                logging_level=logging.ERROR,
                _node_ip_address=node_config.address,
                _temp_dir=files,
            )

    def dead_parts(self) -> list[str]:
        return [name for name, _ in self.dead_processes()]

    def frozen_parts(self) -> set[str]:
        """Ray itself would wait for them for ever."""
        return {
            name
            for name, process in self.live_processes()
            if psutil.Process(process.pid).status() == psutil.STATUS_STOPPED
        }

    def end_head(self) -> None:
        """If it runs here, so that the next one can have its port."""
        for name, process in self.live_processes():
            if name == "gcs_server":
                process.kill()

    def start_ray_processes(self) -> None:
        """The raylet would wait for its agents to name their ports, and give up after 15 s."""
        for name in (
            _raylet.METRICS_AGENT_PORT_NAME,
            _raylet.METRICS_EXPORT_PORT_NAME,
            _raylet.DASHBOARD_AGENT_LISTEN_PORT_NAME,
        ):
            _raylet.persist_port(self.get_session_dir_path(), self.node_id, name, _NOT_IN_USE)
        start = services.start_ray_process
        services.start_ray_process = lambda command, *more, **options: start(
            [_without_fatal_agents(word) for word in command], *more, **options
        )
        try:
            super().start_ray_processes()
        finally:
            services.start_ray_process = start

    def start_api_server(self, **_: object) -> None:
        """Even without a dashboard, that would be a process that gathers usage statistics."""


def _without_fatal_agents(argument: str) -> str:
    """When an agent ends, the raylet kills every worker. One is not needed, the other restarts."""
    name, _, command = argument.partition("=")
    if name == "--dashboard_agent_command":
        return f"{name}={_shell('exec sleep infinity')}"  # the raylet insists on one
    if name == "--runtime_env_agent_command":
        return f"{name}={_shell(_AGAIN_AND_AGAIN)} {command}"
    return argument


def _shell(script: str) -> str:
    return shlex.join(["sh", "-c", script, "sh"])
