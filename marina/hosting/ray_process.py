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

from engine_api.silence import Silence
from marina.hosting.addresses import resolve
from marina.hosting.child import Tether
from marina.hosting.folder import DataFolder
from marina.hosting.ray_logs import forget_old_workers
from marina.hosting.settings import Orders
from store.database import open_database
from store.nodes import Role, set_ray_cluster
from store.polling import keep_looking
from store.secrets import Vault

if TYPE_CHECKING:
    from engine_node.keeper import Keeper
    from marina.hosting.ray_node import RayNode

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
_TIDY_SECONDS = 600
log = logging.getLogger(__name__)


def main(orders: Orders, tether: Tether) -> None:
    folder = DataFolder(Path(orders.wishes.data)).ray
    home = os.path.expanduser("~")  # noqa: PTH111  # Path would raise for a user without one
    _prepare(folder, orders)
    _link_database_files(folder, Path(home))
    from marina.hosting.ray_node import RayNode  # Ray reads its settings when it is imported

    head = orders.wishes.head
    node = RayNode(orders.wishes, head and (resolve(head[0]), head[1]), folder)
    tether.run(_run(orders, tether, node, folder, home))


def _prepare(folder: Path, orders: Orders) -> None:
    """The files of the last run are kept, for whoever asks why it ended."""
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
        RAY_AUTH_TOKEN=Vault(orders.key).derive("ray").hex(),
    )


def _link_database_files(ray_home: Path, home: Path) -> None:
    """The database driver looks for them in `HOME`, which in this process is Ray's."""
    for name in _DATABASE_FILES:
        (ray_home / name).unlink(missing_ok=True)
        if os.access(home / name, os.F_OK):
            (ray_home / name).symlink_to((home / name).absolute())


async def _run(orders: Orders, tether: Tether, node: "RayNode", folder: Path, home: str) -> None:
    keeper = _keeper(orders, folder, home) if Role.ENGINE in orders.wishes.roles else None
    work = [_watch(node), _tidy(folder / "current"), tether.giving_way.wait()]
    if Role.HEAD in orders.wishes.roles:
        work.append(_announce(orders, node))
    await tether.until_stopping(*work, *([keeper.run()] if keeper else []))
    if keeper and keeper.has_engines() and not tether.stopping.is_set():
        node.end_head()
        tether.ask_for_successor()
        await tether.until_stopping(keeper.until_taken_over())
    if keeper:
        await keeper.stop()


async def _watch(node: "RayNode") -> None:
    frozen: Silence[str] = Silence()
    while not (dead := node.dead_parts()):
        for part, seconds in frozen.look(node.frozen_parts()).items():
            if seconds > _FROZEN_SECONDS:
                return log.warning("Ray's %s is frozen", part)
        await asyncio.sleep(0.5)
    log.warning("Ray's %s has died", dead[0])


async def _tidy(files: Path) -> None:
    while True:
        await asyncio.sleep(_TIDY_SECONDS)
        await asyncio.to_thread(forget_old_workers, files)


async def _announce(orders: Orders, node: "RayNode") -> None:
    """Other nodes join again when they see that the head is a new one."""
    database = open_database(orders.wishes.database_url)
    await keep_looking(partial(database.write_statement, set_ray_cluster, node.session_name), 5)


def _keeper(orders: Orders, folder: Path, home: str) -> "Keeper":
    from engine_node.actor import Host
    from engine_node.engine import EngineSettings
    from engine_node.keeper import Keeper

    wishes = orders.wishes
    settings = EngineSettings(
        engine_id=0,
        database_url=wishes.database_url,
        key=orders.key,
        node=wishes.name,
        host=wishes.address,
        folder=folder,
    )
    log_path = _relay_logs(folder / "current" / "engine-log")
    return Keeper(settings, partial(Host.start, log_path, home))


def _relay_logs(pipe: Path) -> str:
    """Ray sends its workers' output to files, so engines log through a named pipe."""
    os.mkfifo(pipe, 0o600)
    lines = os.fdopen(os.open(pipe, os.O_RDWR), "rb")

    def relay() -> None:
        for line in lines:
            with contextlib.suppress(OSError):  # or a full disk would fill the pipe and stop them
                os.write(sys.stderr.fileno(), line)

    threading.Thread(target=relay, daemon=True).start()
    return str(pipe)
