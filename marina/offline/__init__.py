"""Offline work: the bundle, and the runner that shows its forms with no network or database."""
