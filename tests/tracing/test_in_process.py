"""Traces across restarts, faces and logs, and their absence by default."""

import asyncio
import json
import logging
import subprocess
import sys

import httpx
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from marina import AsyncClient
from marina.runtime import tracing
from marina.runtime.logs import JsonLines
from marina_engine.automation.dispatcher import automation
from testbed.fleet import Fleet, eventually
from testbed.town import PortalTenant
from tests.automation.workers import ThreadWorkers
from tests.tracing.traced_model import (
    MARKER,
    TRACE,
    TRACEPARENT,
    listening,
    traced_model,
    traceparents,
)


@pytest.fixture
def exporter(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(tracing, "tracer", provider.get_tracer("marina"))
    return exporter


@pytest.fixture
async def town(tmp_path):
    workers = ThreadWorkers()
    workers.codelets["Own"] = lambda call: None
    url = f"sqlite:///{tmp_path}/marina.db"
    with listening() as server:
        async with Fleet(url, engines=1, extensions=[automation(workers)]) as fleet:
            town = await PortalTenant.found(fleet, codelets=("Own",))
            town.workers, town.server = workers, server
            await town.upload(traced_model(server.url, "Own"))
            await town.api("POST", "/webhooks", json={"url": f"{server.url}/hook"})
            yield town
            await town.close()


def client_of(town):
    return AsyncClient(town.fleet.url, town.added.api_key)


async def launch(town, traceparent):
    headers = {"authorization": f"Bearer {town.added.api_key}", "traceparent": traceparent}
    body = {"specification": "traced", "data": {"name": MARKER}}
    async with httpx.AsyncClient(headers=headers, trust_env=False) as http:
        return (await http.post(f"{town.fleet.url}/api/v1/cases", json=body)).json()["id"]


def has_heard_the_end(town):
    return any(b"case.completed" in body for *_, body in town.server.heard)


async def test_a_case_keeps_its_trace_across_restarts(town, exporter):
    town.server.refusing.append("/hook")
    town.workers.gates["Own"] = asyncio.Event()
    with tracing.span("the caller's own", {}, TRACEPARENT):
        async with client_of(town) as client:
            await client.cases.launch("traced", {"name": MARKER})
    await town.fleet.restart()
    async with client_of(town) as client:
        (lease,) = await client.leases.take("Check")
        await client.leases.complete(lease.id)
    await eventually(lambda: town.workers.calls)
    await town.fleet.stop()
    town.workers.gates.clear()
    town.server.refusing.clear()
    await town.fleet.start()
    await eventually(lambda: has_heard_the_end(town))

    passed_on = [lease.traceparent, *(call.traceparent for call in town.workers.calls)]
    passed_on += traceparents(town.server, "/hook") + traceparents(town.server, "/register")
    assert {one.split("-")[1] for one in passed_on} == {TRACE}
    spans = {one.name: one for one in exporter.get_finished_spans()}
    for name in ("Launch", "StartItem", "CompleteItem", "codelet Own", "codelet Http"):
        assert f"{spans[name].context.trace_id:032x}" == TRACE, name
    (link,) = spans["CompleteItem"].links
    assert link.context.span_id == spans["POST /api/v1/leases/{lease_id}/complete"].context.span_id


async def test_spans_name_routes_and_hold_nothing_that_was_sent(town, exporter):
    case = await launch(town, "00-" + "0" * 32 + "-nonsense")
    await town.api("GET", "/cases", params={"q": MARKER})
    await town.api("GET", f"/{MARKER}")
    await town.yawl("ib", "getCaseData", caseID=case)
    await (await town.admin()).get(f"/cases/{case}")
    await town.stranger().get(f"/reset/{MARKER}")
    await town.api("POST", f"/items/{case}:Check/complete", json={})
    await eventually(lambda: has_heard_the_end(town))

    spans = exporter.get_finished_spans()
    routes = {"GET /api/v1/cases", "ib getCaseData", "GET /portal/{tenant}/cases/{number:int}"}
    assert routes <= {one.name for one in spans}
    assert not any(MARKER in one.to_json() for one in spans)
    (started,) = (one for one in spans if one.name == "POST /api/v1/cases")
    assert started.parent is None
    of_hooks = {one.split("-")[1] for one in traceparents(town.server, "/hook")}
    assert of_hooks == {f"{started.context.trace_id:032x}"}


async def test_without_the_variables_no_trace_is_kept_or_passed_on(town):
    await launch(town, TRACEPARENT)
    async with client_of(town) as client:
        (lease,) = await client.leases.take("Check")
        await client.leases.complete(lease.id)
    await eventually(lambda: has_heard_the_end(town))
    assert (lease.traceparent, town.workers.calls[0].traceparent) == ("", "")
    assert set(traceparents(town.server, "/")) == {None}


def test_a_line_of_the_log_names_its_span(exporter):
    record = logging.makeLogRecord({"msg": "it failed"})
    with tracing.span("work", {}, TRACEPARENT):
        line = json.loads(JsonLines("router").format(record))
    (span,) = exporter.get_finished_spans()
    assert (line["trace_id"], line["span_id"]) == (TRACE, f"{span.context.span_id:016x}")
    assert "trace_id" not in JsonLines("router").format(record)


def test_unless_export_is_asked_for_opentelemetry_is_not_even_imported():
    script = """
import os, sys
from marina import Worker
from marina.runtime import tracing

endpoint = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:9"}
for variables in (
    {},
    {"OTEL_SERVICE_NAME": "marina"},
    endpoint | {"OTEL_SDK_DISABLED": "TRUE"},
    endpoint | {"OTEL_TRACES_EXPORTER": "none"},
    endpoint | {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"},
):
    os.environ.clear()
    os.environ.update(variables)
    tracing.start("marina-worker", for_user_code=True)
    print(tracing.tracer, tracing.current() or None, "opentelemetry" in sys.modules)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.splitlines() == ["None None False"] * 5
    assert "its protocol http/protobuf" in run.stderr
