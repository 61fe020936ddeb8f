"""Copies a live YAWL engine into a tenant, through the interfaces of both."""
