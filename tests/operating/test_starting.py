"""Starts that must be refused, and a first start that must call nobody."""

import asyncio
import os
import re
import shutil
import signal
import socket
import stat
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import psutil
import pytest

from marina.cli.commands.make_secrets import make_secrets
from marina.client import Client
from marina.core.refusals import Refusal
from marina.node.flags import parse_range
from marina.node.folder import DataFolder
from marina.node.ray_logs import delete_old_worker_logs
from marina.store.connect import open_database
from marina.store.migrate import migrate
from marina.store.nodes import initialise_installation
from marina.store.secrets import Vault
from testbed.cluster import alone_on_the_network, needs_namespaces
from testbed.databases import free_port
from testbed.deployment import Deployment, Supervised, is_gone, wait_for
from testbed.shapes import single
from testbed.traffic import Traffic, YawlConnection


def refusal(marina):
    """The one line that it prints. It must leave no process."""
    marina.spawn()
    assert marina.process.wait(100) != 0
    home = marina.environment["STARTED_BY"]
    assert not [
        one
        for one in psutil.process_iter(["environ"])
        if (one.info["environ"] or {}).get("STARTED_BY") == home
    ]
    (line,) = marina.log().splitlines()
    return line


@pytest.fixture
def up(tmp_path):
    marked = {"STARTED_BY": str(tmp_path)}
    return lambda *flags, **options: Deployment(tmp_path, *flags, environment=marked, **options)


def test_a_taken_port_is_named(up):
    marina = up()
    with socket.create_server(("127.0.0.1", marina.admin_port)):
        assert f"port {marina.admin_port} of 127.0.0.1: Address already in use" in refusal(marina)


def test_an_unreachable_database_is_named_without_its_password(up):
    line = refusal(up(database=f"postgresql://marina:hush@127.0.0.1:{free_port()}/marina"))
    assert "The database is not available" in line
    assert "hush" not in line


def test_a_data_folder_in_use_is_refused(up):
    marina = up()
    with DataFolder(marina.data).lock():
        assert f"The data folder {marina.data} is in use" in refusal(marina)


def test_a_file_that_is_no_database_is_refused_and_left_alone(up, tmp_path):
    (tmp_path / "letter").write_text("Dear applicant, " * 100)
    assert "not a database" in refusal(up(database=f"sqlite:///{tmp_path}/letter"))
    assert (tmp_path / "letter").read_text() == "Dear applicant, " * 100


def test_a_database_of_another_key_is_refused(up, sqlite_url):
    async def found():
        database = open_database(sqlite_url)
        await database.write(migrate)
        await database.write(initialise_installation, Vault("another key"))
        await database.close()

    asyncio.run(found())
    assert "belongs to another key" in refusal(up(database=sqlite_url))


def test_a_node_does_not_join_an_empty_database(tmp_path, postgresql):
    flags = ("--join", f"127.0.0.1:{free_port()}", "--database", postgresql.new_database())
    marked = {"STARTED_BY": str(tmp_path)}
    node = Supervised(tmp_path, "node", "--role", "engine", *flags, environment=marked)
    assert "holds no deployment" in refusal(node)


@pytest.mark.parametrize(("text", "meant"), [("1:4", (1, 4)), ("3", (3, 3)), ("2:", (2, 0))])
def test_the_range_of_routers_can_be_one_number_or_open_ended(text, meant):
    assert parse_range(text) == meant


@pytest.mark.parametrize("text", ["0:2", "3:2", "2:0", "1-4", ":4", "", "1:9999"])
def test_a_senseless_range_of_routers_is_refused(text):
    with pytest.raises(Refusal, match="MIN:MAX"):
        parse_range(text)


def test_the_secrets_of_a_cluster_are_private_and_made_only_once(tmp_path):
    def make():
        make_secrets(tmp_path, "https://marina.example.org")
        return {path: path.read_text() for path in tmp_path.glob("*/*")}

    secrets = make()
    assert len(set(secrets.values())) == 5
    assert all(stat.S_IMODE(path.stat().st_mode) == 0o600 for path in secrets)
    assert make() == secrets
    for lost in ("database/password", "marina/pgpass"):
        (tmp_path / lost).unlink()
        assert make() == secrets


def test_only_the_latest_logs_of_workers_that_have_ended_are_kept(tmp_path):
    gone = range(5_000_000, 5_000_200)  # beyond any process id
    kinds = ("worker-8f-01-{}.out", "python-core-worker-8f_{}.log", "event_CORE_WORKER_{}.log")
    for age, pid in enumerate([*gone, os.getpid()]):
        for kind in (*kinds, "raylet.out"):
            (file := tmp_path / kind.format(pid)).touch()
            os.utime(file, (0, 1000 - age))
    delete_old_worker_logs(tmp_path)
    left = {file.name for file in tmp_path.iterdir()}
    assert len(left) == 504
    assert {"raylet.out", kinds[0].format(os.getpid()), kinds[0].format(gone[0])} < left


@needs_namespaces
@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_a_first_start_keeps_its_secrets_private_and_calls_nobody(tmp_path):
    folder, trace = tmp_path / ("a long name for sockets? " * 5), tmp_path / "trace"
    calls = "trace=connect,sendto,sendmsg,sendmmsg,bind"
    strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-s0", "-e", calls, "-o", trace]
    unset = {"MARINA_KEY": None, "MARINA_ADMIN_TOKEN": None}
    with (
        alone_on_the_network(),
        Deployment(folder, engines=1, prefix=strace, environment=unset) as marina,
    ):
        marina.admin_token = (marina.data / "admin-token").read_text().strip()
        with Traffic(YawlConnection.of(marina.add_tenant())) as traffic:
            traffic.goes_on()
        for name in (".", "key", "admin-token", "marina.db"):
            assert stat.S_IMODE((marina.data / name).stat().st_mode) & 0o077 == 0
        _, supervisor, *others = marina.family()
        supervisor.send_signal(signal.SIGINT)
        assert marina.process.wait(100) == 0
        wait_for(lambda: all(map(is_gone, others)))
    tried = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]*)"', trace.read_text()))
    assert "127.0.0.1" in tried
    assert tried <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_no_process_imports_from_the_working_folder(tmp_path):
    (folder := tmp_path / "work").mkdir()
    ours = {"marina", "marina_engine", "marina_router", "workflow", "store", "router", "migrations"}
    for name in {*ours, *sys.stdlib_module_names, *packages_distributions(), "sitecustomize"}:
        if name.isidentifier():
            (folder / f"{name}.py").write_text("open(__file__ + '.imported', 'w')\n1 / 0\n")
    marina = Deployment(tmp_path, engines=1)
    marina.command[:3] = ["env", "--chdir", folder, Path(sys.executable).with_name("marina")]
    # This codelet needs an engine, one of Ray's workers and a helper of the sandbox.
    attributes = {"query": "string-join(for $n in 1 to 3 return string($n))"}
    document = single("XQuery", "result", {"result": "string"}, attributes=attributes)
    with marina, Client(marina.url, marina.add_tenant()["api_key"]) as client:
        client.specifications.upload(document.encode())
        case = client.cases.launch("Net").id
        ended = wait_for(
            lambda: (one := client.cases.get(case)) and (one.ended_at or one.incidents) and one
        )
        assert ended.data["result"] == "123"
    assert not list(folder.glob("*.imported"))
