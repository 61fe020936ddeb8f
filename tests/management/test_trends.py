import pytest

from marina.runtime.metrics import LATENCY_BOUNDS, Metrics, RequestCount
from marina_management.dashboard.charts import charts
from marina_management.trends import WHOLE, Point, Trends, p99_ms

ROUTER, ENGINE = ("router", 1), ("engine", 1)


def metrics(uptime, requests, backlog=0):
    """Of tenant 7, whose requests take 4 ms each."""
    latencies = [requests if bound == 0.005 else 0 for bound in (*LATENCY_BOUNDS, None)]
    return Metrics(
        uptime, 0, latencies, {7: RequestCount(requests, requests * 0.004)}, {7: backlog}
    )


def test_rates_come_from_the_members_own_clocks_and_nothing_counts_twice():
    trends = Trends()
    trends.add(0, {ROUTER: metrics(10, 100), ENGINE: metrics(50, 900)})
    trends.add(2000, {ROUTER: metrics(14, 300, 2), ENGINE: metrics(52, 1300, 9)})
    assert trends.latest(ROUTER) == pytest.approx(Point(50, 4, 4.975, 2))
    assert trends.latest(ENGINE) == pytest.approx(Point(200, 4, 4.975, 9))
    assert trends.latest(WHOLE) == pytest.approx(Point(50, 4, 4.975, 9))
    assert trends.latest(("tenant", 7)) == pytest.approx(Point(50, 4, None, 9))


def test_a_restart_is_no_spike_and_no_negative_rate():
    trends = Trends()
    for at, reported in enumerate([metrics(1, 500), metrics(2, 10), metrics(3, 30)]):
        trends.add(at, {ROUTER: reported})
    assert [point.throughput for _, point in trends.of(ROUTER)] == [0, 0, 20]


def test_a_percentile_past_the_last_bound_is_that_bound():
    assert p99_ms([0] * len(LATENCY_BOUNDS) + [3]) == 10_000
    assert p99_ms([0, 0]) is None


def test_a_chart_breaks_its_line_where_nothing_is_known():
    history = [(0, Point(30, 1)), (6000, Point(15)), (60_000, Point(0, 2))]
    throughput, latency, _ = charts(history)
    assert (throughput.marks, throughput.minutes) == ((40, 20, 0), 1)
    assert throughput.lines[0].path == "M0.00,25.0 10.00,62.5h0M100.00,100.0h0"
    assert latency.lines[0].path == "M0.00,50.0h0M100.00,0.0h0"
    assert [chart.lines[0].path for chart in charts([])] == ["", "", ""]


def test_one_slow_moment_does_not_flatten_the_latency_chart():
    _, latency, _ = charts([(at * 600, Point(1, ms)) for at, ms in enumerate([10, 10, 5000])])
    assert latency.marks == (10_000, 100, 1)
    assert ",75.0" in latency.lines[0].path
