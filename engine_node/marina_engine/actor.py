"""The Ray actor in which an engine runs. It starts ahead of need, and serves one engine once."""

import asyncio
import contextlib
import logging
import os
import signal
import uuid
from pathlib import Path
from typing import Any

import psutil
import ray
import uvloop
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from marina.runtime.logs import log_as_json
from marina.runtime.tuning import settle_garbage_collector
from marina_engine.automation.dispatcher import automation
from marina_engine.automation.ray_workers import RayWorkers
from marina_engine.engine import Engine, EngineSettings

log = logging.getLogger(__name__)


def build_engine(settings: EngineSettings) -> Engine:
    return Engine(settings, extensions=[automation(RayWorkers())])


class EngineActor:
    def prepare(self, log_path: str, home: str) -> int:
        os.environ["HOME"] = home  # not Ray's: the database driver finds ~/.pgpass by it
        log_as_json("engine", Path(log_path).open("w", encoding="utf-8"))  # noqa: SIM115
        import marina.store.postgresql
        import marina.store.sqlite  # noqa: F401  # now, and not in the middle of a failover

        settle_garbage_collector()
        return os.getpid()

    def serve(self, settings: EngineSettings) -> None:
        """Runs an engine until SIGTERM, its removal or another holder. Then the process exits."""
        uvloop.run(_serve(settings))


async def _serve(settings: EngineSettings) -> None:
    running = asyncio.create_task(build_engine(settings).run())
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, running.cancel)
    try:
        await running
    except Exception:
        log.exception("engine %s has failed", settings.engine_id)
    finally:
        os._exit(0)  # closing the loop would wait for threads that wait for Ray's head


_RemoteActor = ray.remote(num_cpus=0)(EngineActor)  # so that automated tasks still find cores


class ActorHandle:
    """An actor on this node, as its supervisor sees it."""

    def __init__(self, actor: Any, pid: int) -> None:
        self.pid = pid
        self._actor = actor
        self._process = psutil.Process(pid)

    @classmethod
    def start(cls, log_path: str, home: str) -> "ActorHandle":
        """Starts an actor and blocks until it is ready. Raises `ChildProcessError` if it dies."""
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        name = f"engine-{uuid.uuid4().hex[:12]}"
        options = _RemoteActor.options(name=name, lifetime="detached", scheduling_strategy=here)
        try:
            actor: Any = options.remote()
            pid: Any = ray.get(actor.prepare.remote(log_path, home))
            return cls(actor, pid)
        except (ray.exceptions.RayError, psutil.NoSuchProcess) as error:
            raise ChildProcessError from error

    def serve(self, settings: EngineSettings) -> None:
        self._actor.serve.remote(settings)

    def is_dead(self) -> bool:
        """Whether its process is gone. The operating system is certain, and needs no head."""
        try:
            return not self._process.is_running() or self._process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    def ask_to_stop(self) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            self._process.terminate()

    def kill(self) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            self._process.kill()
