"""Copies a live YAWL engine into a tenant, over the HTTP interfaces of both."""
