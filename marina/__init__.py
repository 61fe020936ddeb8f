"""Entry points: the command line, the Python client and the offline runner."""
