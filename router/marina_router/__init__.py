"""The tenants' front door: thin faces on one set of operations."""
