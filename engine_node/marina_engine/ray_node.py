"""Starts and inspects a Ray node. All use of Ray's private parts is here, under a pinned version.

`ray start` would add a dashboard, two monitors, and agents whose end kills every engine.
"""

# Ray's classes for this are not fully annotated.
# mypy: disable-error-code="no-untyped-call, arg-type, attr-defined"

import contextlib
import logging
import os
import shlex
import socket
from collections.abc import Iterable, Mapping
from pathlib import Path

import psutil
import ray
from ray import _raylet
from ray._private import services
from ray._private.node import Node
from ray._private.parameter import RayParams
from ray._private.worker import global_worker

from marina_engine.pools import pool_resources

_OBJECT_STORE_BYTES = 200 * 1024 * 1024
_NOT_IN_USE = -1
_HEAD_SECONDS = 10
# The agent ends by itself unless its parent is the process that this variable names.
_RESTART_LOOP = 'while kill -0 $PPID; do RAY_RAYLET_PID=$$ "$@"; sleep 1; done'


class RayNode(Node):
    def __init__(
        self,
        folder: Path,
        address: str,
        head: tuple[str, int] | None,
        is_head: bool,
        cores: int,
        pools: Iterable[str],
    ) -> None:
        """Starts Ray. With `cores` it runs engines and codelets, and this process connects."""
        files, sockets = str(folder / "current"), (folder / "sockets").readlink()
        with socket.create_server((address, 0)) as free:
            agent_port = free.getsockname()[1]
        parameters = RayParams(
            node_ip_address=address,
            gcs_address=f"{head[0]}:{head[1]}" if head and not is_head else None,
            gcs_server_port=head[1] if head and is_head else None,
            num_cpus=cores,
            resources=pool_resources(pools) if cores else None,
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
        if not cores:
            return
        # Ray makes every worker import from the folder in which this call is made.
        with contextlib.chdir(files):
            ray.init(
                self.gcs_address,
                namespace="marina",
                log_to_driver=False,
                logging_level=logging.ERROR,
                _node_ip_address=address,
                _temp_dir=files,
            )

    def dead_parts(self) -> list[str]:
        return [name for name, _ in self.dead_processes()]

    def frozen_parts(self) -> set[str]:
        """Names Ray's stopped processes, for which Ray itself would wait for ever."""
        return {
            name
            for name, process in self.live_processes()
            if psutil.Process(process.pid).status() == psutil.STATUS_STOPPED
        }

    def end_head(self) -> None:
        """Kills the head if it runs here, so that the next one can have its port."""
        for name, process in self.live_processes():
            if name == "gcs_server":
                process.kill()

    def start_ray_processes(self) -> None:
        """Starts the raylet, without its waiting for agents' ports and giving up after 15 s."""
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
        """Starts nothing: even without a dashboard, Ray's would gather usage statistics."""


def live_node_resources() -> list[Mapping[str, float]]:
    """Lists each live node's resources. `ray.nodes()` aborts the process if the head is new."""
    nodes = global_worker.gcs_client.get_all_node_info(timeout=_HEAD_SECONDS).values()
    return [node.resources_total for node in nodes if node.state == node.ALIVE]


def _without_fatal_agents(argument: str) -> str:
    """Replaces one agent and restarts the other: when one ends, the raylet kills every worker."""
    name, _, command = argument.partition("=")
    if name == "--dashboard_agent_command":
        return f"{name}={_shell('exec sleep infinity')}"  # the raylet insists on one
    if name == "--runtime_env_agent_command":
        return f"{name}={_shell(_RESTART_LOOP)} {command}"
    return argument


def _shell(script: str) -> str:
    return shlex.join(["sh", "-c", script, "sh"])
