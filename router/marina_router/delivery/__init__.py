"""Sends committed events to tenants' services, listeners and webhooks."""
