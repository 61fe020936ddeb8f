"""The real `marina up` and `marina node`, as processes on free ports."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import httpx
import psutil

from testbed.databases import free_port

ADMIN_TOKEN = "a-token-for-tests-and-nothing-else"
KEY = "a key for tests"


def wait_for(condition, seconds=120):
    """Wait until `condition` gives something true, and return that."""
    until = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < until, "the condition never held"
        time.sleep(0.1)
    return result


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Supervised:
    """One `marina` command that runs until it is stopped. Its log is `folder/log`."""

    def __init__(self, folder, *arguments, environment=None, prefix=()):
        """In `environment`, None unsets a variable. `prefix` is a command to run it under."""
        self.folder = Path(folder)
        self.data = self.folder / "data"
        self.command = [*prefix, sys.executable, "-m", "marina", *arguments, "--data", self.data]
        variables = {name: one for name, one in os.environ.items() if not name.startswith("MARINA")}
        variables |= {"MARINA_ADMIN_TOKEN": ADMIN_TOKEN, "MARINA_KEY": KEY}
        variables |= {"MARINA_CALLBACK_NETWORKS": "127.0.0.0/8"} | (environment or {})
        self.environment = {name: one for name, one in variables.items() if one is not None}
        self.process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()

    def spawn(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / "log").open("a") as log, (self.folder / "output").open("w") as output:
            command = list(map(str, self.command))
            self.process = subprocess.Popen(
                command, env=self.environment, stdout=output, stderr=log
            )

    def until_up(self):
        def is_up():
            assert self.process.poll() is None, self.log()
            return "Marina is up" in self.output()

        wait_for(is_up, 200)

    def start(self):
        self.spawn()
        self.until_up()

    def stop(self):
        """SIGTERM. Gives the exit status, and fails if any process is left."""
        if self.process.poll() is None:
            family = self.family()
            self.process.terminate()
            try:
                self.process.wait(90)
                wait_for(lambda: all(map(is_gone, family)), 10)
            finally:
                self._kill(family)
        if (sockets := self.data / "ray" / "sockets").is_symlink():  # it was killed
            shutil.rmtree(sockets.readlink(), ignore_errors=True)
        return self.process.returncode

    def kill(self):
        """`kill -9` of every process at once, as when the machine is lost."""
        self._kill(self.family())

    def _kill(self, family):
        for end in (psutil.Process.suspend, psutil.Process.kill):  # so that none sees another die
            for process in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    end(process)
        self.process.wait()
        wait_for(lambda: all(map(is_gone, family)))

    def family(self):
        """The supervisor and all its descendants, as psutil processes."""
        supervisor = psutil.Process(self.process.pid)
        return [supervisor, *supervisor.children(recursive=True)]

    def find(self, word):
        """Those with this word in their command, such as management_process or gcs_server."""
        found = []
        for process in self.family():
            with contextlib.suppress(psutil.NoSuchProcess):
                if any(part.endswith(word) for part in process.cmdline()[:5]):
                    found.append(process)
        return found

    def output(self):
        return (self.folder / "output").read_text()

    def log(self):
        return (self.folder / "log").read_text()

    def messages(self):
        lines = self.log().splitlines()
        return [json.loads(line)["message"] for line in lines if line.startswith("{")]


class Operator:
    """Calls to the admin port."""

    def __init__(self, admin_url, token=ADMIN_TOKEN):
        self.admin_url, self.admin_token = admin_url, token

    def admin(self, method, path, **options):
        """A call below /api/v1 that must succeed. Gives its JSON."""
        reply = httpx.request(
            method,
            f"{self.admin_url}/api/v1{path}",
            headers={"Authorization": f"Bearer {self.admin_token}"},
            timeout=60,
            trust_env=False,
            verify=False,  # plain HTTP, so no certificates need loading
            **options,
        )
        assert reply.is_success, reply.text
        return reply.json() if reply.content else None

    def add_tenant(self, name="ede"):
        """Gives its `name`, `api_key`, `yawl_url` and `yawl_password`."""
        return self.admin("POST", "/tenants", json={"name": name})

    def event_kinds(self, subject):
        events = self.admin("GET", "/events", params={"subject": subject})["items"]
        return [event["kind"] for event in events]

    def engines(self, state=None):
        return self._members("/engines", state)

    def routers(self, state=None):
        return self._members("/routers", state)

    def _members(self, path, state):
        return [one for one in self.admin("GET", path)["items"] if state in (None, one["state"])]


class Deployment(Supervised, Operator):
    """`with Deployment(tmp_path) as marina:` serves at `marina.url` and `marina.admin_url`.

    After `stop` or `kill`, `start` brings it back on the same ports and data.
    """

    def __init__(self, folder, *arguments, database=None, engines=2, routers="1:1", **options):
        self.port, self.admin_port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        flags = ["--port", self.port, "--admin-port", self.admin_port]
        flags += ["--engines", engines, "--routers", routers]
        flags += ["--database", database] if database else []
        Supervised.__init__(self, folder, "up", *flags, *arguments, **options)
        Operator.__init__(self, f"http://127.0.0.1:{self.admin_port}")
        self.database_url = database or f"sqlite:///{self.data}/marina.db"
