"""Where a round takes place: a deployment, its database, and with root a network and a disk."""

import contextlib
import ctypes
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path
from unittest import mock

import psutil

from marina.store.database import DatabaseUnavailable
from marina.store.fleet import list_engines
from testbed.cluster import alone_on_the_network, can_make_namespaces
from testbed.databases import PostgresqlServer
from testbed.deployment import Deployment
from testbed.traffic import read_database
from tests.chaos.listener import Listener
from tests.chaos.proxy import Proxy
from tests.chaos.unfenced import copy_without_fencing

DISK_BYTES = 1 << 30
_CLONE_NEWNS = 0x00020000


def run(*words):
    subprocess.run(list(map(str, words)), check=True, capture_output=True)


def can_isolate():
    return can_make_namespaces() and bool(shutil.which("nft"))


class Environment:
    """Made by the main thread, before any other: those that it starts share its namespaces."""

    def __init__(self, stack, folder, database, fencing):
        self.is_isolated = can_isolate()
        self.surprises = []  # what Marina should have done about a fault, and did not
        self.database_turn, self.fleet_turn = threading.Lock(), threading.Lock()
        self.disk = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="marina-disk-")))
        self.disk.chmod(0o755)
        if self.is_isolated:
            self._isolate(stack)
        self.postgresql = self.proxy = None
        self._database_url = url = f"sqlite:///{self.disk}/marina.db"
        if database == "postgresql":
            url = self._start_postgresql(stack, folder)
        self.listener = stack.enter_context(Listener())
        options = {}
        if not fencing:
            source = copy_without_fencing(folder / "source")
            options = {"environment": {"PYTHONPATH": str(source)}, "prefix": ("env", "-C", source)}
        self.marina = Deployment(folder, database=url, engines=2, routers="2:2", **options)
        stack.enter_context(self.marina)

    def _isolate(self, stack):
        stack.enter_context(alone_on_the_network())
        assert ctypes.CDLL(None).unshare(_CLONE_NEWNS) == 0
        run("mount", "--make-rprivate", "/")
        run("mount", "-t", "tmpfs", "-o", f"size={DISK_BYTES}", "chaos", self.disk)
        stack.callback(run, "umount", "--lazy", self.disk)

    def _start_postgresql(self, stack, folder):
        with mock.patch.object(tempfile, "tempdir", str(self.disk)):
            server = self.postgresql = stack.enter_context(PostgresqlServer())
        stack.callback(shutil.copy, server.folder / "log", folder / "postgresql.log")
        self.proxy = stack.enter_context(contextlib.closing(Proxy(server.port)))
        self._database_url = server.new_database()
        return self._database_url.replace(f":{server.port}/", f":{self.proxy.port}/")

    def engines(self):
        """From the database, since management may be down."""
        try:
            return [one for one in read_database(self._database_url, list_engines) if one.address]
        except DatabaseUnavailable:
            return []

    def processes(self, role):
        """Only ever descendants of the round's own `marina up`."""
        try:
            if role == "engine":
                pids = {engine.pid for engine in self.engines()}
                return [process for process in self.marina.family() if process.pid in pids]
            if role == "worker":
                return list(filter(_runs_codelets, self.marina.family()))
            return self.marina.find(_COMMANDS[role])
        except psutil.NoSuchProcess:
            return []


_COMMANDS = {"router": "router_process", "management": "management_process", "head": "gcs_server"}


def _runs_codelets(process):
    title = " ".join(process.cmdline()[:1])
    return title.startswith("ray::") and not ("EngineActor" in title or "Agent" in title)
