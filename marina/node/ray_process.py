"""The process that runs Ray on a node, and keeps the node's engines in it.

If a part of Ray dies, or its head is a new one, the supervisor starts the whole of it again in
another process. Engines need no Ray to serve, so this one stays until its engines are taken over.
"""

import asyncio
import contextlib
import logging
import os
import shutil
import site
import sys
import threading
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from marina.node.addresses import resolve
from marina.node.child import SupervisorLink
from marina.node.folder import DataFolder
from marina.node.machine import cores
from marina.node.ray_logs import delete_old_worker_logs
from marina.node.settings import ProcessConfig
from marina.runtime.failure_detector import FailureDetector
from marina.store.connect import open_database
from marina.store.nodes import Role, set_ray_cluster
from marina.store.polling import poll_forever
from marina.store.secrets import Vault

if TYPE_CHECKING:
    from marina_engine.ray_node import RayNode
    from marina_engine.supervisor import EngineSupervisor

_RAY_SETTINGS = {
    # Ray calls nobody, and takes no call without the token.
    "RAY_AUTH_MODE": "token",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or it looks for its address by way of public DNS
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # Engines come first: at full priority, spared by Ray's memory killer, and alive without Ray.
    "RAY_worker_niceness": "0",
    "RAY_memory_monitor_refresh_ms": "0",
    "RAY_gcs_rpc_server_reconnect_timeout_s": "604800",
    "RAY_raylet_death_check_interval_milliseconds": "604800000",
    # A busy machine is slow to start processes.
    "RAY_agent_register_timeout_ms": "300000",
    "RAY_worker_register_timeout_seconds": "300",
    # A new worker takes a second. By default, one beyond the cores ends after a second's rest.
    "RAY_idle_worker_killing_time_threshold_ms": "300000",
    # Workers stay in our process group, where one signal reaches even those that are frozen.
    "RAY_process_group_cleanup_enabled": "0",
    # Work that nobody here would look at.
    "RAY_enable_metrics_collection": "0",
    "RAY_enable_timeline": "0",
    "RAY_event_stats": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_debug_dump_period_milliseconds": "600000",
    "RAY_raylet_report_resources_period_milliseconds": "500",
    "RAY_ROTATION_MAX_BYTES": "5000000",
    "RAY_ROTATION_BACKUP_COUNT": "1",
}
_DATABASE_FILES = (".pgpass", ".postgresql", ".pg_service.conf")
_FROZEN_SECONDS = 15
_PRUNE_SECONDS = 600
log = logging.getLogger(__name__)


def main(config: ProcessConfig, supervisor_link: SupervisorLink) -> None:
    folder = DataFolder(Path(config.node_config.data)).ray
    home = os.path.expanduser("~")  # noqa: PTH111  # Path would raise for a user without one
    _prepare(folder, config)
    _link_database_files(folder, Path(home))
    from marina_engine.ray_node import RayNode  # Ray reads its settings when it is imported

    own = config.node_config
    head = own.head and (resolve(own.head[0]), own.head[1])
    for_codelets = (own.cores or cores()) if Role.ENGINE in own.roles else 0
    node = RayNode(folder, own.address, head, Role.HEAD in own.roles, for_codelets, own.pools)
    supervisor_link.run(_run(config, supervisor_link, node, folder, home))


def _prepare(folder: Path, config: ProcessConfig) -> None:
    """Sets up Ray's folder and environment. The last run's files are kept, for diagnosis."""
    shutil.rmtree(folder / "previous", ignore_errors=True)
    if (folder / "current").exists():
        (folder / "current").rename(folder / "previous")
    (folder / "current").mkdir(parents=True)
    # Without this file in its home, Ray asks cloud metadata addresses where it runs.
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(
        _RAY_SETTINGS,
        PYTHONUSERBASE=site.getuserbase(),
        HOME=str(folder),
        RAY_AUTH_TOKEN=Vault(config.key).derive("ray").hex(),
    )


def _link_database_files(ray_home: Path, home: Path) -> None:
    """Links the database driver's files into Ray's home, which is this process's `HOME`."""
    for name in _DATABASE_FILES:
        (ray_home / name).unlink(missing_ok=True)
        if os.access(home / name, os.F_OK):
            (ray_home / name).symlink_to((home / name).absolute())


async def _run(
    config: ProcessConfig, supervisor_link: SupervisorLink, node: "RayNode", folder: Path, home: str
) -> None:
    engine_supervisor = (
        _engine_supervisor(config, folder, home)
        if Role.ENGINE in config.node_config.roles
        else None
    )
    work = [_watch(node), _prune_logs(folder / "current"), supervisor_link.superseded.wait()]
    if Role.HEAD in config.node_config.roles:
        work.append(_publish_session(config, node))
    await supervisor_link.until_stopping(
        *work, *([engine_supervisor.run()] if engine_supervisor else [])
    )
    if (
        engine_supervisor
        and engine_supervisor.has_engines()
        and not supervisor_link.stopping.is_set()
    ):
        node.end_head()
        supervisor_link.ask_for_successor()
        await supervisor_link.until_stopping(engine_supervisor.until_taken_over())
    if engine_supervisor:
        await engine_supervisor.stop()


async def _watch(node: "RayNode") -> None:
    frozen: FailureDetector[str] = FailureDetector()
    while not (dead := node.dead_parts()):
        for part, seconds in frozen.observe(node.frozen_parts()).items():
            if seconds > _FROZEN_SECONDS:
                return log.warning("Ray's %s is frozen", part)
        await asyncio.sleep(0.5)
    log.warning("Ray's %s has died", dead[0])


async def _prune_logs(files: Path) -> None:
    while True:
        await asyncio.sleep(_PRUNE_SECONDS)
        await asyncio.to_thread(delete_old_worker_logs, files)


async def _publish_session(config: ProcessConfig, node: "RayNode") -> None:
    """Publishes the head's session name, so that other nodes join again when it is new."""
    database = open_database(config.node_config.database_url)
    await poll_forever(partial(database.write_statement, set_ray_cluster, node.session_name), 5)


def _engine_supervisor(config: ProcessConfig, folder: Path, home: str) -> "EngineSupervisor":
    from marina_engine.actor import ActorHandle
    from marina_engine.engine import EngineSettings
    from marina_engine.supervisor import EngineSupervisor

    node_config = config.node_config
    settings = EngineSettings(
        engine_id=0,
        database_url=node_config.database_url,
        key=config.key,
        node=node_config.name,
        host=node_config.address,
        folder=folder,
    )
    log_path = _relay_logs(folder / "current" / "engine-log")
    return EngineSupervisor(settings, partial(ActorHandle.start, log_path, home))


def _relay_logs(pipe: Path) -> str:
    """Copies engines' logs from a named pipe to standard error. Ray would send them to files."""
    os.mkfifo(pipe, 0o600)
    lines = os.fdopen(os.open(pipe, os.O_RDWR), "rb")

    def relay() -> None:
        for line in lines:
            with contextlib.suppress(OSError):  # or a full disk would fill the pipe and stop them
                os.write(sys.stderr.fileno(), line)

    threading.Thread(target=relay, daemon=True).start()
    return str(pipe)
