"""Every run recorded from YAWL, against the real `marina up`."""

import re
import subprocess
import sys

import pytest

from testbed.corpus import SHARED, needs_shared
from testbed.databases import free_port
from testbed.deployment import Deployment


@needs_shared
@pytest.mark.timeout(900)
def test_every_recorded_run_is_replayed_alike(empty_database_url, tmp_path):
    with Deployment(tmp_path, database=empty_database_url, engines=2) as marina:
        tenant = marina.add_tenant()
        command = [sys.executable, "-B", SHARED / "tools/replay.py", f"--port={free_port()}"]
        command += [f"--url={tenant['yawl_url']}", f"--password={tenant['yawl_password']}"]
        replay = subprocess.run(command, capture_output=True, text=True)
        assert replay.returncode == 0, replay.stdout + replay.stderr
        assert re.search(r"replay: [1-9]\d* passed, 0 failed", replay.stdout)
        assert all(engine["requests"] for engine in marina.engines())
