"""Finds the reference material beside the checkout, for the tests that can use it."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
YAWL = SHARED / "yawl"

needs_shared = pytest.mark.skipif(not YAWL.is_dir(), reason="../shared is missing")
