"""The Helm chart: what it renders, and that its pods' commands and probes work."""

import httpx
import kubernetes_validate
import pytest

from marina.client import Client
from testbed.chart import ChartCluster, helm, needs_helm, pods_of, render
from testbed.cluster import ip, needs_namespaces
from testbed.deployment import wait_for
from testbed.shapes import single

pytestmark = needs_helm

PEER = [{"namespaceSelector": {"matchLabels": {"team": "platform"}}}]
EVERYTHING = {
    "trustedProxies": ["10.0.0.0/8"],
    "ingress": {"enabled": True, "className": "a", "tlsSecret": "b", "annotations": {"c": "d"}},
    "networkPolicy": {"tenantPortFrom": PEER, "adminPortFrom": PEER},
    "engine": {"pools": ["a"], "nodeSelector": {"a": "b"}, "tolerations": [{"key": "a"}]},
    "extraEnv": [{"name": "A", "value": "b"}],
    "extraVolumes": [{"name": "ca", "configMap": {"name": "ca"}}],
    "extraVolumeMounts": [{"name": "ca", "mountPath": "/ca"}],
    "podAnnotations": {"a": "b"},
}
PROBES = ("startupProbe", "livenessProbe", "readinessProbe")


def test_helm_and_the_schemas_of_kubernetes_accept_the_chart():
    linted = helm("lint", "--strict", **EVERYTHING)
    assert linted.returncode == 0, linted.stdout
    for one in render(**EVERYTHING):
        kubernetes_validate.validate(one, "1.33", strict=True)


def test_each_selector_finds_the_pods_of_its_role_and_each_pod_has_limits():
    objects = render()
    pods, selected = pods_of(objects), set()
    for one in objects:
        if selector := one["spec"].get("selector"):
            wanted = selector.get("matchLabels", selector).items()
            found = [role for role in pods if wanted <= pods[role]["metadata"]["labels"].items()]
            assert [f"marina-{role}" for role in found] == [one["metadata"]["name"]]
            selected.add((one["kind"], *found))
    budgets = {role for kind, role in selected if kind == "PodDisruptionBudget"}
    assert budgets == {"management", "engine", "router"}
    for pod in pods.values():
        assert pod["spec"]["containers"][0]["resources"]["limits"].keys() == {"cpu", "memory"}
    assert {one["spec"].get("replicas", 0) for one in render(stopped=True)} == {0}


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"existingSecret": ""}, "Set existingSecret"),
        ({"publicUrl": "marina.example.org"}, "publicUrl"),
        ({"engine": {"replica": 3}}, "replica"),
        ({"ingress": {"enabled": True}}, "Set trustedProxies"),
    ],
)
def test_a_missing_or_mistyped_value_is_named(values, named):
    assert named in helm("template", "marina", **values).stderr


@needs_namespaces
def test_the_pods_serve_and_stay_alive_without_the_database():
    values = {"engine": {"engines": 1}, "router": {"replicas": 1}}
    with ChartCluster(**values, trustedProxies=["10.77.0.1/32"]) as cluster:
        cluster.start("head", "management")
        cluster.start("engine-0", "router-0")
        wait_for(lambda: cluster.engines("serving") and cluster.routers("serving"))
        wait_for(lambda: all(cluster.passes(n, probe) for n in cluster.nodes for probe in PROBES))
        url = f"http://{cluster.addresses['router-0']}:8080"
        with Client(url, cluster.add_tenant()["api_key"]) as client:
            attributes = {"query": "1 + 2"}
            model = single("XQuery", "result", {"result": "string"}, attributes=attributes)
            client.specifications.upload(model.encode())
            case = client.cases.launch("Net").id
            wait_for(lambda: client.cases.get(case).data.get("result") == "3")

        for source, believed in (("10.77.0.1", True), ("10.77.0.254", False)):
            ip(f"address replace {source}/24 dev switch")
            with httpx.Client(transport=httpx.HTTPTransport(local_address=source)) as proxy:
                proxy.headers["x-forwarded-proto"] = "https"
                moved = proxy.get(f"{url}/portal/ede/login/")
                assert moved.headers["location"].startswith("https:") is believed

        cluster.database.stop()
        try:
            wait_for(lambda: not cluster.passes("router-0", "readinessProbe"))
            for node in cluster.nodes.values():
                (node.data / "alive").unlink()
            wait_for(lambda: all(cluster.passes(name, "livenessProbe") for name in cluster.nodes))
        finally:
            cluster.database.start()
