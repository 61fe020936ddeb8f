"""Turns off FastAPI's own telemetry, which would export paths, queries and errors' texts."""

from fastapi.telemetry import TelemetryConfig

NO_TELEMETRY = TelemetryConfig(tracing=False, metrics=False, logs=False, auto_configure=False)
