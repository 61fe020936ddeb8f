"""Runs pure functions on tenants' input in helper processes, under time and memory caps."""
