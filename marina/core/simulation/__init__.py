"""Runs cases in memory on the kernel: for `marina run`, the test kit and the editor."""
