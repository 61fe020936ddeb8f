"""docker-compose.yml without Docker: each service's own command, in a network namespace of its own.

Volumes become folders, and service names go into a private /etc/hosts. The thread that makes the
cluster moves into the namespace of its switch, as do the threads and processes that it starts.
"""

import asyncio
import contextlib
import ctypes
import os
import re
import shutil
import socket
import ssl
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import yaml

from marina_management.balancer import Balancer
from testbed.corpus import ROOT
from testbed.databases import PostgresqlServer
from testbed.deployment import Operator, Supervised, wait_for

_CLONE_NEWNET = 0x40000000
_SWITCH = "10.77.0.1"
_HOSTS = {
    "postgres": _SWITCH,
    "head": "10.77.0.2",
    "management": "10.77.0.3",
    "haproxy": "10.77.0.4",
}


def can_make_namespaces():
    found = all(map(shutil.which, ("ip", "unshare", "nsenter")))
    return found and subprocess.run(["unshare", "-nm", "true"], capture_output=True).returncode == 0


needs_namespaces = pytest.mark.skipif(not can_make_namespaces(), reason="needs root and iproute2")


def ip(words, prefix=()):
    subprocess.run([*prefix, "ip", *words.split()], check=True)


@contextlib.contextmanager
def alone_on_the_network():
    """Meanwhile this thread, and what it starts, has nothing but a loopback of its own."""
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open() as home:
        assert libc.unshare(_CLONE_NEWNET) == 0
        try:
            ip("link set lo up")
            yield
        finally:
            assert libc.setns(home.fileno(), _CLONE_NEWNET) == 0


class _Database(PostgresqlServer):
    def start(self):
        with (self.folder / "pg_hba.conf").open("a") as rules:
            rules.write("host all all 10.77.0.0/24 scram-sha-256\n")
        options = f"-p 5432 -h 127.0.0.1,{_SWITCH} -k {self.folder}"
        self.run("pg_ctl", "-D", self.folder, "-o", options, "-l", self.folder / "log", "start")


class Cluster(Operator):
    hosts = _HOSTS

    def __init__(self, **variables):
        """`variables` are those that an operator would put in .env."""
        self.variables = {"MARINA_PUBLIC_URL": f"https://{_HOSTS['haproxy']}:8443"} | variables
        self.services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
        self.nodes = {}  # such as "engine-1" -> Supervised
        self.database_url = "postgresql://marina@127.0.0.1/marina"
        self._stack = contextlib.ExitStack()
        self.addresses = {}  # of the machines, by name
        self._cables = {}

    def __enter__(self):
        with self._stack:
            self._lay_out()
            self._start_database()
            self.start_balancer()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _lay_out(self):
        temporary = tempfile.TemporaryDirectory(prefix="marina-cluster-", dir="/tmp")
        self.folder = Path(self._stack.enter_context(temporary))
        (self.folder / "run/haproxy").mkdir(parents=True)
        hosts = {"localhost": "127.0.0.1"} | self.hosts
        (self.folder / "hosts").write_text("".join(f"{at} {name}\n" for name, at in hosts.items()))
        self._stack.enter_context(alone_on_the_network())
        ip("link add switch type bridge")
        ip(f"address add {_SWITCH}/24 dev switch")
        ip("link set switch up")
        command = [sys.executable, "-m", *self._command("secrets")]
        environment = os.environ | self._environment("secrets")
        subprocess.run(command, env=environment, check=True, capture_output=True)
        token = (self.folder / "secrets/marina/admin-token").read_text().strip()
        super().__init__(f"http://{_HOSTS['management']}:8081", token)
        self.tls = ssl.create_default_context(cafile=self.folder / "secrets/tls/marina.pem")

    def _start_database(self):
        self.database = self._stack.enter_context(_Database())
        password = Path(self._environment("postgres")["POSTGRES_PASSWORD_FILE"]).read_text().strip()
        orders = ("-c", "CREATE DATABASE marina", "-c", f"ALTER USER marina PASSWORD '{password}'")
        self.database.run("psql", "-h", "127.0.0.1", "-U", "marina", "postgres", *orders)

    def start_balancer(self):
        command = [*self._machine("haproxy"), *self._command("haproxy")]
        self.balancer = subprocess.Popen(command, env=os.environ | self._environment("haproxy"))
        self._stack.callback(self.balancer.wait)
        self._stack.callback(self.balancer.kill)

    def start(self, *names):
        """Such as "head" or "engine-2". They start side by side."""
        for name in names:
            command, environment = self._process(name)
            unset = dict.fromkeys(("MARINA_KEY", "MARINA_ADMIN_TOKEN", "MARINA_CALLBACK_NETWORKS"))
            node = self.nodes[name] = Supervised(
                self.folder / name,
                *command[1:],
                environment=unset | environment,
                prefix=self._machine(name),
            )
            node.spawn()
            self._stack.callback(node.stop)
            self._stack.callback(lambda node=node: node.process.poll() is None and node.kill())
        for name in names:
            self.nodes[name].until_up()

    def _process(self, name):
        """Returns a node's command and environment."""
        service = name.partition("-")[0]
        return self._command(service), self._environment(service) | {"MARINA_NAME": name}

    def is_healthy(self, name):
        check = self.services[name.partition("-")[0]]["healthcheck"]["test"][1]
        check = check.replace("/data/", f"{self.nodes[name].data}/")
        return subprocess.run(["sh", "-c", check], capture_output=True).returncode == 0

    def set_cable(self, name, state):
        """With "down", packets are lost without a word, as when a machine loses power."""
        ip(f"link set {name} {state}")

    @contextlib.contextmanager
    def apart_from_its_peers(self, name):
        """It still reaches the database."""
        routes = (f"{_SWITCH}/32 dev eth0", "blackhole 10.77.0.0/25")
        for route in routes:
            ip(f"route add {route}", self._machine(name))
        try:
            yield
        finally:
            for route in routes:
                ip(f"route delete {route}", self._machine(name))

    def balancer_listens(self):
        with socket.socket() as probe:
            return probe.connect_ex((_HOSTS["haproxy"], 8443)) == 0

    def logs(self):
        lines = [
            f"{line} {name}" for name, one in self.nodes.items() for line in one.log().splitlines()
        ]
        return "\n".join(sorted(lines))

    def _machine(self, name):
        """The words that run a command on it."""
        if name not in self._cables:
            address = _HOSTS.get(name) or f"10.77.0.{10 + len(self._cables)}"
            self.addresses[name] = address
            script = f"mount --bind {self.folder}/hosts /etc/hosts && echo && exec cat"
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            holder = subprocess.Popen(["unshare", "--net", "--mount", "sh", "-c", script], **pipes)
            self._stack.enter_context(holder)
            assert holder.stdout.readline()
            inside = ["nsenter", f"--target={holder.pid}", "--net", "--mount", f"--wd={ROOT}"]
            ip(f"link add {name} master switch up type veth peer name eth0 netns {holder.pid}")
            for words in (
                "link set lo up",
                f"address add {address}/24 dev eth0",
                "link set eth0 up",
            ):
                ip(words, inside)
            self._cables[name] = inside
        return self._cables[name]

    def _command(self, service):
        return [self._here(word) for word in self.services[service]["command"]]

    def _environment(self, service):
        return {
            name: self._here(one) for name, one in self.services[service]["environment"].items()
        }

    def _here(self, text):
        text = re.sub(r"\$\{(\w+):-([^}]*)\}", lambda at: self.variables.get(at[1], at[2]), text)
        text = re.sub(r"^/etc/haproxy", str(ROOT / "deploy"), text)
        return re.sub(r"^(?=/secrets|/run/haproxy)", str(self.folder), text)

    def until_serving(self, engines, routers):
        wait_for(lambda: len(self.engines("serving")) == engines)
        wait_for(lambda: len(self.routers("serving")) == routers == len(self.balanced()))

    def balanced(self):
        """The routers that HAProxy sends calls to."""
        servers = asyncio.run(Balancer(self._environment("haproxy")["MARINA_BALANCER"]).servers())
        return {int(name.split("-")[1]) for name, status in servers.items() if status[:2] == "UP"}
