"""Real databases for tests: a SQLite file, or a PostgreSQL server in a temporary folder."""

import asyncio
import contextlib
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import pytest

from marina.store.connect import open_database
from marina.store.migrate import migrate


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def migrate_in_thread(url):
    """Migrates a database, whether or not the caller runs an event loop."""

    async def run():
        database = open_database(url)
        await database.write(migrate)
        await database.close()

    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, run()).result()


def postgresql_programs():
    """The folder that holds `initdb`. Debian keeps it off the PATH."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    return Path(found[-1]).resolve().parent if found[-1] else None


class PostgresqlServer:
    def __init__(self):
        self.programs = postgresql_programs()
        if not self.programs:
            pytest.skip("PostgreSQL is not installed")
        self.folder = Path(tempfile.mkdtemp(prefix="marina-postgresql-"))
        self.port = free_port()
        # PostgreSQL refuses to run as root.
        self.user = pwd.getpwnam("nobody").pw_uid if os.geteuid() == 0 else None
        if self.user:
            os.chown(self.folder, self.user, -1)
        self.run("initdb", "-D", self.folder, "-U", "marina", "-A", "trust", "-E", "UTF8", "-N")
        self.start()

    def run(self, program, *arguments):
        command = [self.programs / program, *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, capture_output=True)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder}"
        self.run("pg_ctl", "-D", self.folder, "-o", options, "-l", self.folder / "log", "start")

    def stop(self, mode="immediate"):
        self.run("pg_ctl", "-D", self.folder, "-m", mode, "stop")

    def new_database(self, template="template1"):
        name, server = f"marina_{uuid.uuid4().hex}", ("-h", "127.0.0.1", "-p", str(self.port))
        self.run("createdb", *server, "-U", "marina", "-T", template, name)
        return f"postgresql://marina@127.0.0.1:{self.port}/{name}"

    def migrated_database(self):
        return self.new_database(self._migrated)

    @cached_property
    def _migrated(self):
        migrate_in_thread(url := self.new_database())
        return url.rpartition("/")[2]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)


@contextlib.contextmanager
def pgbouncer(server, mode):
    """Gives the port of a PgBouncer before this server. Unless told, it keeps its own defaults."""
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("PgBouncer is not installed")
    port = free_port()
    (users := server.folder / "pgbouncer-users").write_text('"marina" ""\n')
    (settings := server.folder / f"pgbouncer-{port}.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={server.port}\n[pgbouncer]\n"
        f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = trust\nauth_file = {users}\npool_mode = {mode}\n"
        # Few sessions, in turn, so that no client keeps one by luck.
        f"default_pool_size = {3 if mode == 'transaction' else 60}\nserver_round_robin = 1\n"
    )
    with subprocess.Popen([program, "--quiet", settings], user=server.user) as process:
        try:
            while not _listens(port):
                assert process.poll() is None
                time.sleep(0.02)
            yield port
        finally:
            process.terminate()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
