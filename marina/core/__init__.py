"""The YAWL language. No database, network, clock or Ray."""
