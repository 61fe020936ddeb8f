"""OpenTelemetry traces, which pass between Marina's processes as W3C `traceparent` texts.

Until `start` finds the standard variables set, `tracer` is None and nothing of OpenTelemetry is
imported. Code on the hot path checks `tracer` first. No span may hold case data or a secret, so
none has a URL's path or the text of an error.
"""

import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.metadata import version
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.trace import Span, Tracer

HEADER = "traceparent"
_PROTOCOL = "http/protobuf"
_EXPORT_MS = 500  # Ray ends an idle worker after a second
_FLUSH_SECONDS = 2.0
log = logging.getLogger(__name__)

Attributes = dict[str, str | int]
Kind = Literal["INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER"]

tracer: "Tracer | None" = None
_provider: "TracerProvider | None" = None


def _variable(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()


def _is_export_wanted() -> bool:
    exporter = _variable("TRACES_EXPORTER")
    has_endpoint = _variable("EXPORTER_OTLP_TRACES_ENDPOINT") or _variable("EXPORTER_OTLP_ENDPOINT")
    if _variable("SDK_DISABLED") == "true" or exporter == "none" or not (exporter or has_endpoint):
        return False
    protocol = _variable("EXPORTER_OTLP_TRACES_PROTOCOL") or _variable("EXPORTER_OTLP_PROTOCOL")
    if exporter in ("", "otlp") and protocol in ("", _PROTOCOL):
        return True
    log.warning("no traces are sent: the exporter must be otlp, and its protocol %s", _PROTOCOL)
    return False


def start(service: str, for_user_code: bool = False) -> None:
    """Begins to export spans, if the standard variables ask for that.

    A process `for_user_code` shares its provider with that code, whichever of them has made it.
    """
    global tracer, _provider
    if tracer:
        return
    if for_user_code and (api := sys.modules.get("opentelemetry.trace")):
        theirs = api.get_tracer_provider()
        if not isinstance(theirs, api.ProxyTracerProvider | api.NoOpTracerProvider):
            tracer = theirs.get_tracer("marina")
            return
    if not _is_export_wanted():
        return
    try:
        _provider = _exporting_provider(service)
    except ValueError as error:
        return log.warning("no traces are sent: an OTEL_ variable is wrong: %s", error)
    tracer = _provider.get_tracer("marina", version("yawl-marina"))
    if for_user_code:
        from opentelemetry import trace

        trace.set_tracer_provider(_provider)


def _exporting_provider(service: str) -> "TracerProvider":
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    resource = Resource.create({"service.name": service}).merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource)
    delay = None if _variable("BSP_SCHEDULE_DELAY") else _EXPORT_MS
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), schedule_delay_millis=delay))
    return provider


def flush() -> None:
    """Sends the spans that wait, but does not wait long for a collector that is away."""
    if _provider:
        flushing = threading.Thread(target=_provider.force_flush, daemon=True)
        flushing.start()
        flushing.join(_FLUSH_SECONDS)


def current() -> str:
    """Gives the `traceparent` of the current span, be it Marina's or the application's, or ""."""
    api = sys.modules.get("opentelemetry.trace")
    if api is None or not (of := api.get_current_span().get_span_context()).is_valid:
        return ""
    return f"00-{of.trace_id:032x}-{of.span_id:016x}-{of.trace_flags:02x}"


def log_fields(traceparent: str) -> dict[str, str]:
    """Gives the members by which a line of a log is found from its trace."""
    return {"trace_id": traceparent[3:35], "span_id": traceparent[36:52]} if traceparent else {}


def _context_of(traceparent: str) -> "Context":
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return TraceContextTextMapPropagator().extract({HEADER: traceparent})


def span(
    name: str, attributes: Attributes, parent: str | None = None, kind: Kind = "INTERNAL"
) -> AbstractContextManager[None]:
    """Makes a span the current one. An empty or malformed `parent` begins a new trace."""
    return _span(tracer, name, attributes, parent, kind) if tracer else nullcontext()


@contextmanager
def _span(
    maker: "Tracer", name: str, attributes: Attributes, parent: str | None, kind: Kind
) -> Iterator[None]:
    from opentelemetry.trace import SpanKind

    context = None if parent is None else _context_of(parent)
    with maker.start_as_current_span(
        *(name, context, SpanKind[kind], attributes),
        record_exception=False,
        set_status_on_exception=False,
    ):
        try:
            yield
        except Exception as error:
            fail(type(error).__name__)
            raise


def _current_span() -> "Span":
    from opentelemetry.trace import get_current_span

    return get_current_span()


def describe(attributes: Attributes, name: str = "") -> None:
    """Adds to the current span what was not known when it began."""
    if tracer:
        _current_span().set_attributes(attributes)
        if name:
            _current_span().update_name(name)


def fail(error_type: str) -> None:
    if tracer:
        from opentelemetry.trace import StatusCode

        _current_span().set_status(StatusCode.ERROR)
        describe({"error.type": error_type})


def add_to_trace(parent: str, name: str, attributes: Attributes, started_ns: int) -> None:
    """Adds a span that ends now to the trace of `parent`.

    It is the current span's child if that is in the same trace, and otherwise linked to it.
    """
    if tracer:
        from opentelemetry.trace import Link

        here = _current_span().get_span_context()
        is_elsewhere = parent and parent[3:35] != f"{here.trace_id:032x}"
        context = _context_of(parent) if is_elsewhere else None
        links = [Link(here)] if is_elsewhere and here.is_valid else None
        tracer.start_span(
            name, context, attributes=attributes, links=links, start_time=started_ns
        ).end()
