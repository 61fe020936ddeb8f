"""Example models, which the demo and the docs use."""
