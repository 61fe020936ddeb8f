"""Runs the automated items of an engine's cases."""
