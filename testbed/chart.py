"""The Helm chart without Kubernetes: each pod's rendered command, in a namespace of its own."""

import json
import os
import re
import shutil
import subprocess

import httpx
import pytest
import yaml

from testbed.cluster import Cluster
from testbed.corpus import ROOT

HELM = shutil.which("helm", path=f"{os.environ['PATH']}:/opt/marina-helm/bin")
CHART = ROOT / "deploy/helm/marina"
REQUIRED = {
    "image": {"repository": "images.example.org/marina"},
    "existingSecret": "marina",
    "publicUrl": "https://marina.example.org",
}

needs_helm = pytest.mark.skipif(not HELM, reason="Helm is not installed")


def helm(*arguments, **values):
    """Runs a command that needs no cluster, with the required values and these."""
    command = [HELM, *arguments, CHART, "--kube-version", "1.33.0", "--values", "-"]
    given = json.dumps(REQUIRED | values)
    return subprocess.run(command, input=given, capture_output=True, text=True)


def render(**values):
    result = helm("template", "marina", **values)
    assert result.returncode == 0, result.stderr
    return list(filter(None, yaml.safe_load_all(result.stdout)))


def pods_of(objects):
    """Returns the pod template of each role."""
    templates = [one["spec"]["template"] for one in objects if "template" in one["spec"]]
    return {one["metadata"]["labels"]["app.kubernetes.io/component"]: one for one in templates}


class ChartCluster(Cluster):
    """Its network, database and secrets are those of `Cluster`. A Service is a host name."""

    def __init__(self, **values):
        super().__init__()
        self.hosts = self.hosts | {"marina-head": self.hosts["head"]}
        self._pods = pods_of(render(**values))

    def start_balancer(self):
        """Starts none: callers reach a router's own port."""

    def passes(self, name, probe):
        container = self._container(name)
        if get := container[probe].get("httpGet"):
            port = {one["name"]: one["containerPort"] for one in container["ports"]}[get["port"]]
            url = f"http://{self.addresses[name]}:{port}{get['path']}"
            return httpx.get(url, trust_env=False, verify=False).is_success
        data = f"{self.nodes[name].data}/"
        command = [word.replace("/data/", data) for word in container[probe]["exec"]["command"]]
        return subprocess.run(command, capture_output=True).returncode == 0

    def _container(self, name):
        return self._pods[name.partition("-")[0]]["spec"]["containers"][0]

    def _process(self, name):
        self._machine(name)
        password = (self.folder / "secrets/database/password").read_text().strip()
        sources = {
            "metadata.name": name,
            "status.podIP": self.addresses[name],
            "database-url": f"postgresql://marina:{password}@postgres/marina",
            "key": (self.folder / "secrets/marina/key").read_text(),
            "admin-token": self.admin_token,
        }
        container, environment = self._container(name), {}
        for variable in container["env"]:
            (source,) = variable["valueFrom"].values()
            if not source.get("optional"):
                environment[variable["name"]] = sources[source.get("key") or source["fieldPath"]]
        command = [
            re.sub(r"\$\((\w+)\)", lambda at: environment[at[1]], word)
            for word in container["command"]
        ]
        return command, environment
