"""YAWL's XML, as far as both its interfaces and its announcements write it."""
