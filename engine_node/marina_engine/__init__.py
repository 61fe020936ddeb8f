"""Engines, timers and automated tasks."""
