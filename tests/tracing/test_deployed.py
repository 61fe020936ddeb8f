"""One trace through real processes, as an OTLP collector gets it."""

import os
import subprocess
import sys

import httpx
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from testbed import installed
from testbed.deployment import Deployment, wait_for
from tests.tracing.traced_model import (
    CALLER,
    MARKER,
    TRACE,
    TRACEPARENT,
    listening,
    traced_model,
    traceparents,
)

WORKER = """
from opentelemetry import trace
from marina import Worker

worker = Worker()

@worker.task("Check")
def check(job):
    with trace.get_tracer("own").start_as_current_span("look up"):
        worker.stop()

worker.run()
"""


def collected(server):
    """The spans of the trace, by service and name."""
    batches = [body for path, _, body in server.heard if path == "/v1/traces"]
    spans = {}
    for batch in map(ExportTraceServiceRequest.FromString, batches):
        for of_process in batch.resource_spans:
            about = {one.key: one.value.string_value for one in of_process.resource.attributes}
            for span in (span for scope in of_process.scope_spans for span in scope.spans):
                if span.trace_id.hex() == TRACE:
                    spans[about["service.name"].removeprefix("marina-"), span.name] = span
    return spans


def test_a_trace_goes_from_a_launch_through_a_worker_and_a_codelet_to_a_webhook(tmp_path):
    with listening() as server:
        otel = {"OTEL_EXPORTER_OTLP_ENDPOINT": server.url}
        with (
            Deployment(tmp_path, engines=1, environment=installed.install(tmp_path) | otel) as up,
            installed.tenant_of(up) as client,
        ):
            client.specifications.upload(traced_model(server.url, "empty").encode())
            client.webhooks.create(f"{server.url}/hook", ["case.completed"])
            key = client.settings.api_key
            httpx.post(
                f"{up.url}/api/v1/cases",
                json={"specification": "traced", "data": {"name": MARKER}},
                headers={"authorization": f"Bearer {key}", "traceparent": TRACEPARENT},
                trust_env=False,
            ).raise_for_status()
            variables = os.environ | otel | {"MARINA_URL": up.url, "MARINA_API_KEY": key}
            subprocess.run([sys.executable, "-c", WORKER], env=variables, check=True, timeout=120)
            last = {("router", "deliver webhook"), ("codelets", "codelet empty")}
            wait_for(lambda: last <= collected(server).keys())

    spans = collected(server)
    parents = {key: span.parent_span_id for key, span in spans.items()}
    launch = spans["router", "POST /api/v1/cases"]
    assert launch.parent_span_id.hex() == CALLER
    for step in (*last, ("worker", "task Check"), ("router", "codelet Http")):
        assert parents[step] == launch.span_id, step
    assert parents["worker", "look up"] == spans["worker", "task Check"].span_id
    assert parents["router", "POST"] == spans["router", "deliver webhook"].span_id
    for path, method in (("/register", "GET"), ("/hook", "POST")):
        assert traceparents(server, path) == [
            f"00-{TRACE}-{spans['router', method].span_id.hex()}-01"
        ]
    assert {path.split("/")[1] for path, *_ in server.heard} == {"v1", "register", "hook"}
    exported = [(path, body) for path, _, body in server.heard if path.startswith("/v1")]
    assert {path for path, _ in exported} == {"/v1/traces"}
    assert not any(MARKER.encode() in body or key.encode() in body for _, body in exported)
