"""The accounts, custom services and listeners of YAWL's interfaces, and their sessions."""
