"""The services of docker-compose.yml, with HAProxy and two real Ray nodes. The tests share them."""

import shutil

import pytest

from marina.node.registration import check_head
from testbed.cluster import Cluster, needs_namespaces
from testbed.deployment import wait_for
from testbed.traffic import Traffic, YawlConnection, shares_of

pytestmark = [
    needs_namespaces,
    pytest.mark.skipif(not shutil.which("haproxy"), reason="HAProxy is not installed"),
    pytest.mark.xdist_group("cluster"),
]


@pytest.fixture(scope="module")
def cluster():
    with Cluster(MARINA_ENGINES="1", MARINA_ROUTERS="1:2") as cluster:
        try:
            cluster.start("head", "management")
            cluster.start("engine-1", "engine-2", "router-1", "router-2")
            cluster.until_serving(engines=2, routers=1)
            cluster.tenant = cluster.add_tenant()
            cluster.line = YawlConnection.of(cluster.tenant, cluster.tls)
            yield cluster
        finally:
            print(cluster.logs())


def nodes_of(members):
    return sorted(member["node"] for member in members)


def test_every_service_is_healthy_and_each_engine_node_has_an_engine(cluster):
    wait_for(lambda: all(map(cluster.is_healthy, cluster.nodes)))
    assert nodes_of(cluster.engines()) == ["engine-1", "engine-2"]


def test_ray_does_not_look_for_its_address_by_way_of_the_internet(cluster):
    logs = [path.read_text(errors="replace") for path in cluster.folder.glob("**/logs/*.*")]
    assert logs
    assert not any("8.8.8.8" in text for text in (*logs, cluster.logs()))


def test_load_adds_a_router_behind_haproxy_and_quiet_removes_it(cluster):
    with Traffic(cluster.line, callers=24, pause=0) as traffic:
        wait_for(lambda: traffic.failures or len(cluster.balanced()) == 2)
        assert nodes_of(cluster.routers()) == ["router-1", "router-2"]
        wait_for(lambda: traffic.failures or min(shares_of(cluster)) > 0.35)
    with Traffic(cluster.line, callers=1, pause=0.5) as trickle:
        wait_for(lambda: trickle.failures or len(cluster.routers()) == 1)
    assert traffic.failures == trickle.failures == []


def test_a_node_that_is_cut_off_loses_its_engine_and_gets_one_back_later(cluster):
    with Traffic(cluster.line) as traffic:
        traffic.goes_on()
        cluster.set_cable("engine-2", "down")
        wait_for(lambda: nodes_of(cluster.engines("serving")) == ["engine-1"] * 2)
        traffic.goes_on()
        wait_for(lambda: "lost" in cluster.event_kinds("node/engine-2"))
        cluster.set_cable("engine-2", "up")
        wait_for(lambda: "returned" in cluster.event_kinds("node/engine-2"))
        wait_for(lambda: nodes_of(cluster.engines("serving")) == ["engine-1", "engine-2"])
        traffic.goes_on()
    traffic.check_against(cluster.database_url, cluster.tenant)


def test_a_node_that_reaches_only_the_database_loses_its_engine_too(cluster):
    with Traffic(cluster.line) as traffic:
        traffic.goes_on()
        with cluster.apart_from_its_peers("engine-2"):
            wait_for(lambda: nodes_of(cluster.engines("serving")) == ["engine-1"] * 2)
            traffic.goes_on()
        wait_for(lambda: nodes_of(cluster.engines("serving")) == ["engine-1", "engine-2"])
        traffic.goes_on()
    traffic.check_against(cluster.database_url, cluster.tenant)


def test_nodes_serve_without_the_head_and_join_a_new_one(cluster):
    with Traffic(cluster.line) as traffic:
        cluster.nodes["head"].kill()
        traffic.goes_on()
        before = {engine["pid"] for engine in cluster.engines()}
        cluster.start("head")
        check_head("10.77.0.2", 6379)
        wait_for(lambda: not before & {engine["pid"] for engine in cluster.engines()})
        traffic.goes_on()
    traffic.check_against(cluster.database_url, cluster.tenant)


def test_losing_a_whole_node_fails_no_call(cluster):
    wait_for(lambda: nodes_of(cluster.engines("serving")) == ["engine-1", "engine-2"])
    with Traffic(cluster.line) as traffic:
        traffic.goes_on()
        cluster.set_cable("engine-1", "down")
        cluster.nodes["engine-1"].kill()
        wait_for(lambda: nodes_of(cluster.engines("serving")) == ["engine-2"] * 2)
        traffic.goes_on()
    traffic.check_against(cluster.database_url, cluster.tenant)


def test_calls_go_on_without_management_even_through_a_new_haproxy(cluster):
    with Traffic(cluster.line) as traffic:
        cluster.nodes["management"].kill()
        traffic.goes_on()
    cluster.balancer.kill()
    cluster.balancer.wait()
    cluster.start_balancer()
    wait_for(cluster.balancer_listens)
    assert cluster.line.another().launch()
    cluster.variables["MARINA_ROUTERS"] = "2:2"
    cluster.start("management")
    cluster.until_serving(engines=2, routers=2)
    assert nodes_of(cluster.routers()) == ["router-1", "router-2"]


def test_a_router_node_that_is_stopped_fails_no_call(cluster):
    with Traffic(cluster.line) as traffic:
        traffic.goes_on()
        assert cluster.nodes["router-1"].stop() == 0
        wait_for(lambda: nodes_of(cluster.routers("serving")) == ["router-2"] * 2)
        traffic.goes_on()


def test_haproxy_sends_nothing_to_a_disabled_router(cluster):
    cluster.until_serving(engines=2, routers=2)
    disabled = min(cluster.balanced())
    with Traffic(cluster.line) as traffic:
        cluster.admin("POST", f"/routers/{disabled}/disable")
        wait_for(lambda: disabled not in cluster.balanced())
        traffic.goes_on()
